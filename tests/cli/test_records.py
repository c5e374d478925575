import json
from pathlib import Path

import pytest

from agentserve.testing import call, say
from tests.cli.shell import agentserve, printed

pytestmark = pytest.mark.sqlite


@pytest.fixture(scope="module")
def finished(shop, shop_server, shop_model):
    shop_model.add(call("add", a=2, b=3), say("Fünf\u2028."))
    result = printed(agentserve("run", "-m", "A sum for the records", cwd=shop))
    shop_model.reset()
    return result


@pytest.fixture
def events(finished):
    return [json.loads(line) for line in Path(finished["trace"]).read_bytes().splitlines()]


def ndjson(events, ending="\n"):
    return "".join(json.dumps(event, ensure_ascii=False) + ending for event in events)


def test_sessions_lists_what_matches(cli, finished):
    _, row = cli("sessions", "--search", "for the records").stdout.splitlines()
    assert row.split()[:4] == [finished["sessionId"], "shop", "waiting", "(message)"]
    assert row.endswith("A sum for the records")
    assert cli("sessions", "--channel", "none").stdout.startswith("No sessions")


def test_cost_shows_tokens_and_never_a_zero_for_an_unknown_price(cli, finished):
    _, turn, total = map(str.split, cli("cost", finished["sessionId"]).stdout.splitlines())
    assert turn == [finished["turnId"], "20", "0", "10", "unknown"]
    assert total == ["total", "20", "0", "10", "unknown"]


def test_trajectory_shows_a_trace_as_a_conversation(finished):
    assert agentserve("trajectory", "--events", finished["trace"]).stdout.split("\n")[:4] == [
        "> A sum for the records",
        '[call] add {"a": 2, "b": 3}',
        "[completed] add 5",
        "Fünf\u2028.",
    ]


SAVED_AS = {
    "windows": lambda events: ndjson(events, "\r\n\r\n").encode("utf-8-sig"),
    "indented": lambda events: "\n".join(json.dumps(e, indent=2) for e in events).encode(),
    "array": lambda events: json.dumps(events).encode(),
    "api": lambda events: json.dumps({"sessionId": "s", "events": events}).encode(),
    "newer": lambda events: ndjson(
        [*events, events[-1] | {"index": len(events), "type": "not.yet.invented"}]
    ).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_trace_reads_the_same_however_it_was_saved(finished, events, tmp_path, form):
    (tmp_path / "trace").write_bytes(SAVED_AS[form](events))
    result = printed(agentserve("trajectory", "--events", tmp_path / "trace", "--json"))
    assert result | {"trace": finished["trace"]} == finished


DAMAGED = {
    "has no events": lambda events: "",
    "line 3, is not JSON": lambda events: ndjson(events[:3])[:-9],
    "line 2, has index 2 after 0": lambda events: ndjson([events[0], *events[2:]]),
    "line 1, is not an event. index": lambda events: '{"ok": true}',
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_trace_is_refused_with_the_line(events, cause):
    done = agentserve("trajectory", "--events", "-", input=DAMAGED[cause](events), code=1)
    assert cause in done.stderr
