"""Holds one long conversation on a small context window, and compares late turns with early ones.

    python -m benchmarks.long_session --turns 1000

The scripted model refuses any request over 4,000 tokens, and each turn makes one tool call. It runs
on SQLite, or on the empty PostgreSQL database at DATABASE_URL. It exits with 1 if a turn fails, the
first message is forgotten, or late turns take over twice as long as early ones.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from agentserve import serve
from agentserve.testing import ModelRequest, ScriptedModel, Step, call, say
from benchmarks.compare.usage import cpu_seconds
from benchmarks.log_rules import Event, broken_rules

AGENT = Path(__file__).parent / "agents" / "clerk"

_WINDOW = 4000
_WARM_UP = 10
_FACT = re.compile(r"My customer number is \d+\.")


def respond(request: ModelRequest) -> Step:
    """Know only what is in the request, as a real model does."""
    messages = request.messages
    found = _FACT.search(" ".join(message["text"] for message in messages))
    fact = found[0] if found else "I forgot."
    if request.wants_summary:
        return say(f"{fact} {'Many orders were looked up. ' * 20}", chunks=4)
    if messages[-1]["role"] == "tool":
        return say(f"It is on its way. You said: {fact}", chunks=4)
    return call("look", order=messages[-1]["text"][-8:])


@dataclass(frozen=True)
class Timing:
    wall_ms: float
    cpu_ms: float


class Conversation:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self._path = "/session"
        self._token: dict[str, str] = {}

    def turn(self, http: httpx.Client, server: psutil.Process, message: str) -> Timing:
        """Send a message, and follow the stream to the end of its turn."""
        cpu, began = cpu_seconds(server), time.perf_counter()
        sent = http.post(self._path, json={"message": message, **self._token}).raise_for_status()
        self._path = f"/session/{sent.json()['sessionId']}"
        self._token = {"continuationToken": sent.json()["continuationToken"]}
        query = f"until=idle&startIndex={len(self.events)}"
        lines = http.get(f"{self._path}/stream?{query}").raise_for_status().content.split(b"\n")
        wall, cpu = time.perf_counter() - began, cpu_seconds(server) - cpu
        self.events += map(json.loads, filter(None, lines))
        return Timing(wall * 1000, cpu * 1000)

    def data(self, kind: str) -> list[Event]:
        return [event["data"] for event in self.events if event["type"] == kind]


def talk(
    state_root: Path, env: dict[str, str], script: list[tuple[Conversation, str]]
) -> list[Timing]:
    """Start a server, and time each message of the script on it."""
    server = serve(AGENT, env=env, state_root=state_root)
    try:
        with httpx.Client(base_url=f"{server.url}/clerk/v1", timeout=60, trust_env=False) as http:
            process = psutil.Process(server.pid)
            return [conversation.turn(http, process, message) for conversation, message in script]
    finally:
        server.close()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--turns", type=int, default=1000)
    turns = parser.parse_args().turns
    if turns < 100:
        parser.error("--turns must be 100 or more")
    fact = "My customer number is 80417."
    long, short, young = Conversation(), Conversation(), Conversation()
    tenth = turns // 10
    asks = [f"{fact if n == 0 else 'Thank you.'} Where is order {n:08}" for n in range(turns)]
    model = ScriptedModel(respond=respond, context_window=_WINDOW)
    with tempfile.TemporaryDirectory() as folder, model:
        script = [(short, ask) for ask in asks[:_WARM_UP]] + [(long, ask) for ask in asks[:-tenth]]
        # Other load on the machine drifts, so the last turns alternate with a new session's first.
        for last, first in zip(asks[-tenth:], asks, strict=False):
            script += [(long, last), (young, first)]
        timings = talk(Path(folder), model.env, script)[_WARM_UP:]
        # A new session warms the new process up, and leaves the other two cold.
        script = [(Conversation(), asks[0]), (short, asks[1]), (long, asks[1])]
        _, cold_short, cold_long = talk(Path(folder), model.env, script)

    ratios = []
    heads = (f"last {tenth}", f"first {tenth}", "ratio", "new session", "ratio")
    print(f"{'mean of a turn, ms':<20}", *(f"{head:>12}" for head in heads))
    for name, field in (("wall time", "wall_ms"), ("server CPU time", "cpu_ms")):
        series = [getattr(timing, field) for timing in timings]
        spans = series[-2 * tenth :: 2], series[:tenth], series[1 - 2 * tenth :: 2]
        late, early, new = map(statistics.mean, spans)
        ratios += [late / early, late / new]
        print(f"{name:<20}", *(f"{n:>12.2f}" for n in (late, early, late / early, new, late / new)))
    results = [end["result"] for end in long.data("turn.completed")]
    faults = {
        "turns that did not complete": turns + 1 - len(results),
        "replies that forgot the first message": sum(fact not in result for result in results),
        "broken rules of the log": len(broken_rules(long.events)),
    }
    figures = {
        "first turn after a restart": f"{cold_short.wall_ms:.0f} ms after {_WARM_UP} turns, "
        f"{cold_long.wall_ms:.0f} ms after {turns}",
        "events": len(long.events),
        "compactions": len(long.data("compaction.completed")),
        "requests refused as too long": len(model.overflows),
    }
    for name, figure in (figures | faults).items():
        print(f"{name}: {figure}")
    return 1 if any(faults.values()) or max(ratios) > 2 else 0


if __name__ == "__main__":
    sys.exit(main())
