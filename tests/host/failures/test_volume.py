"""However much a host puts out, other agents go on, and the server holds only what it must."""

import pytest

from tests.host.failures.lab import SERVERS_KEY, result
from tests.servers import data, eventually, ok


@pytest.mark.parametrize("kind", ["text", "values"])
def test_a_large_result_is_cut_and_saved_in_the_host(lab, kind):
    chat = lab.turn("fragile", "large", kind=kind)
    chat.wait_for("action.started")
    lab.check_others_go_on()
    output = result(chat)["output"]
    assert len(output) < 101_000 and "All of it is in the workspace file" in output
    [saved] = (lab.site.state_root / "workspaces" / "fragile").rglob(f"{result(chat)['callId']}.*")
    assert saved.stat().st_size >= 50_000_000
    saved.unlink()


def test_a_direct_call_and_a_route_return_all_of_a_large_result(lab):
    agent = lab.site.agent("fragile")
    assert len(ok(agent.call("large", {"kind": "values"}))["result"]) == 2_200_001
    assert len(ok(agent.get("/channels/desk/large", params={"kind": "values"}))) == 2_200_001
    text = agent.get("/channels/desk/large", params={"kind": "text"})
    assert (text.status_code, len(text.content)) == (201, 50_000_000)
    assert text.headers["Content-Type"] == "text/plain; charset=utf-8"


def test_the_server_masks_its_own_key_in_a_large_result(lab):
    called = lab.site.agent("fragile").call("large", {"kind": "text", "ending": SERVERS_KEY[::-1]})
    assert ok(called)["result"][50_000_000:] == "[secret AGENTSERVE_SECRET_KEY]"


def test_long_progress_and_log_lines_are_cut(lab):
    chat = lab.turn("fragile", "large", kind="text", aloud=True)
    assert result(chat)["output"] == "said"
    [said] = data(chat.events(), "action.progress")
    assert said["text"] == "x" * 100_000 + " [The rest is cut.]"
    eventually(lambda: "x [The rest is cut.]" in lab.logged("fragile"))


@pytest.mark.parametrize("kind", ["lines", "callbacks"])
def test_a_flood_leaves_the_server_to_others(lab, kind):
    chat = lab.turn("fragile", "flood", kind=kind)
    lab.pids(kind)
    if kind == "lines":
        eventually(lambda: "lines were dropped" in lab.logged("fragile"))
    lab.check_others_go_on()
    lab.site.open_gate(kind)
    assert result(chat)["output"] == "over"


def test_forks_that_print_do_not_disturb_the_host(lab):
    assert ok(lab.site.agent("fragile").call("fork"))["result"] == [0, 0, 0]
