"""A call that blocks its host's loop, or does not end, is named and then stopped."""

from tests.host.failures.lab import is_gone, line_of, result
from tests.servers import data, eventually, ok
from tests.sessions.scripted_agents import settled


def test_a_blocked_loop_is_named_and_holds_up_only_its_own_agent(lab):
    blocker = lab.turn("blocking", "write", "block released")
    place = f"block (agent/lib/steps.py, line {line_of('subprocess.run')})"
    eventually(lambda: place in lab.page("blocking"))
    waiting = lab.turn("blocking", "write", "record waited")
    lab.check_others_go_on()
    assert lab.site.ledger("waited") == []
    lab.site.open_gate("released")

    assert [result(each)["status"] for each in (blocker, waiting)] == ["completed"] * 2
    eventually(lambda: f"blocked for over a second in {place}" in lab.logged("blocking"))


def test_a_blocking_call_is_stopped_at_its_timeout_and_those_behind_it_run(lab):
    blocker = lab.turn("blocking", "hasty_write", "record blocker", "hang on")
    [old] = lab.pids("blocker")
    behind = lab.turn("blocking", "hasty_write", "record behind")

    stopped = result(blocker)
    assert stopped["status"] == "unknown"
    assert "timed out after 2 s and was stopped" in stopped["output"]
    assert is_gone(old)
    assert result(behind)["status"] == "completed"
    assert old not in lab.pids("behind") and len(lab.pids("behind")) == 1


def test_code_that_keeps_the_gil_is_named_too_and_a_stop_ends_it(lab):
    chat = lab.turn("blocking", "write", "record gil", "keep_gil now", answers=False)
    place = f"keep_gil (agent/lib/steps.py, line {line_of('re.match')})"
    eventually(lambda: place in lab.page("blocking"))
    ok(chat.post("/stop"))
    assert [each["status"] for each in data(settled(chat), "action.result")] == ["interrupted"]
    eventually(lambda: is_gone(lab.pids("gil")[0]))


def test_the_old_host_is_killed_only_after_its_other_calls(lab):
    other = lab.turn("blocking", "write", "record other", "wait other")
    [old] = lab.pids("other")
    late = lab.call("blocking", "hasty_plain_write", "hang on")
    assert late["status"] == "unknown" and "may still be running" in late["result"]
    assert lab.call("blocking", "read")["result"] != old
    assert not is_gone(old)

    lab.site.open_gate("other")
    assert result(other)["output"] == old
    eventually(lambda: is_gone(old))


def test_an_async_call_that_is_cancelled_leaves_its_host_running(lab):
    before = lab.call("blocking", "read")["result"]
    late = lab.call("blocking", "hasty_write", "wait never")
    assert late["status"] == "failed" and "was cancelled" in late["result"]
    assert lab.call("blocking", "read")["result"] == before
    assert "Tool hasty_write raised" not in lab.logged("blocking")


def test_the_delivery_log_says_that_a_handler_was_stopped(lab):
    assert lab.site.agent("blocking").post("/channels/hasty/defer").is_success
    script = """from channels_app.models import Delivery
print(*Delivery.objects.filter(channel="hasty", status="failed").values_list("reason", flat=True))
"""
    reason = eventually(lambda: lab.site.run_python(script))
    assert reason == "It timed out after 1 s and was stopped."
