"""What the clients say, and agentserve's agent for it. Each peer has the same agent in `peers/`."""

import time
from functools import cache
from pathlib import Path
from typing import Literal

import jwt

from benchmarks.compare.model import HEAVY_CALLS, HEAVY_TOOLS

AGENTS = Path(__file__).parent.parent / "agents"
AGENT = "weather"
USERS = 1_000
USERS_KEY = "a key for a benchmark, whose data is thrown away after it"

Workload = Literal["standard", "heavy"]

HEAVY_QUESTION = f"Check the registers, then the weather in Paris. calls={HEAVY_CALLS}"
_NOTE = 'The café on "Rue {0}" took order {0}7 at noon, and sent it on by the evening van.\n'
# With their replies, these make a history of just over 100,000 characters.
HEAVY_HISTORY = [
    "".join(["Keep these notes. calls=0\n", *map(_NOTE.format, range(n, n + 300))])[:19_500]
    for n in range(100, 600, 100)
]

# The limits are checked and counted on every turn, and are too high to refuse one.
_SETTINGS = """\
tools = []
model = { id = "chat:mock", price = { input = 3, output = 15 } }
users = { secret = "USERS_KEY" }
limits = { usd_per_user_day = 100, usd_per_month = 1_000_000, turns_per_user_minute = 10_000 }
"""
_LOOK_UP = '''\
from typing import Literal

from agentserve import tool


@tool(effect="read")
async def look_up_{0}(
    query: str, limit: int = 10, status: Literal["open", "closed", "any"] = "any"
) -> str:
    """Search register {0} of the company's records, and return the entries that match.

    Args:
        query: The words that an entry must contain.
        limit: The most entries to return.
        status: Which entries to search.
    """
    return f"Found an entry for {{query}}"
'''


def agent_files(workload: Workload) -> dict[str, str]:
    """The agent's folder, as paths and their text."""
    shared = ("agent/instructions.md", "agent/tools/get_weather.py")
    files = {path: (AGENTS / AGENT / path).read_text() for path in shared}
    if workload == "heavy":
        files |= {f"agent/tools/look_up_{n}.py": _LOOK_UP.format(n) for n in range(1, HEAVY_TOOLS)}
    return files | {"agent/agent.toml": _SETTINGS}


def question(delay_ms: int = 0) -> str:
    return f"Weather in Paris? delay_ms={delay_ms}"


@cache
def user_token(number: int) -> str:
    """What a team's own backend would give to that user's browser."""
    claims = {"sub": f"user-{number}", "aud": AGENT, "exp": int(time.time()) + 30 * 86_400}
    return jwt.encode(claims, USERS_KEY)
