"""What the test knows about its agent, which is in `benchmarks/agents/till/`."""

import hashlib
import shutil
from pathlib import Path

AGENT = Path(__file__).parents[1] / "agents" / "till"

READS = ("look", "receipt")
SAFE_TO_REPEAT = (*READS, "save", "remember")
GATED = ("refund", "credit", "payout", "transfer")
FOR_FINANCE = ("waive", "write_off")
NEED_APPROVAL = (*GATED, *FOR_FINANCE)
NEED_TWO = ("payout", "transfer", "waive")
ASKED_CENTS = 900

USD_PER_USER_DAY = 0.04
_MOST_SHARES = 4
# A reply costs about an eighth of the budget, and reserves more than all of it. So a reservation
# that outlived a crash would hold up its user's next reply for good.
_SETTINGS = f"""
tools = []
model = {{ id = "chat:scripted", price = {{ input = 1, output = 1000 }} }}
limits = {{ usd_per_user_day = {USD_PER_USER_DAY}, turns_per_user_minute = 1000 }}
"""


def make_copies(folder: Path, count: int) -> list[str]:
    """Return the slugs. Each copy has its own hosts, and waits alone when they keep failing.

    All can `charge`, and the other tools are shared out, since a new host imports each tool.
    """
    others, shares = (*SAFE_TO_REPEAT, *NEED_APPROVAL), min(count, _MOST_SHARES)
    slugs = [f"till-{number}" for number in range(count)]
    for number, slug in enumerate(slugs):
        left_out = (f"{tool}.py" for tool in set(others) - set(others[number % shares :: shares]))
        shutil.copytree(AGENT, folder / slug, ignore=shutil.ignore_patterns(*left_out))
        (folder / slug / "agent" / "agent.toml").write_text(_SETTINGS)
    return slugs


def file_content(name: str) -> bytes:
    """The bytes of a message's upload, by its text, or of a call's receipt, by its tag."""
    return hashlib.shake_128(name.encode()).hexdigest(1000).encode()


def read_ledger(path: Path) -> dict[str, list[str]]:
    """A call id for each run of a tag. `TAG:cents` and `TAG:user` have what each run was given."""
    runs: dict[str, list[str]] = {}
    for tag, value in map(str.split, path.read_text().splitlines()):
        runs.setdefault(tag, []).append(value)
    return runs
