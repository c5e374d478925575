import asyncio
import json
import threading
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

from agentserve import Context, ToolError, tool
from agentserve.harness.calls import execution
from agentserve.harness.calls.execution import check_times, needs_approval, run_tool, stub_result
from agentserve.harness.tools.ask import ASK
from agentserve.sdk.tools.decorator import InvalidInput

AS_OF = datetime(2026, 1, 1, 12, tzinfo=UTC)


class Reading(BaseModel):
    value: float
    at: datetime = AS_OF


def run(subject, ctx=None, max_output=1000, **arguments):
    outcome = asyncio.run(run_tool(subject, arguments, ctx or Context(), max_output=max_output))
    return outcome.status, outcome.output


@pytest.mark.parametrize(
    ("value", "output"),
    [
        (None, None),
        (Reading(value=float("nan")), {"value": None, "at": "2026-01-01T12:00:00Z"}),
        ({1: (float("inf"), {2})}, {"1": [None, [2]]}),
        ({"\ud800": "a\0😀"}, {"\ufffd": "a\ufffd😀"}),
    ],
)
def test_a_result_becomes_storable_json(value, output):
    assert run(tool(lambda: value)) == ("completed", output)


def test_a_result_with_no_json_form_says_that_the_tool_ran():
    loop = []
    loop.append(loop)
    for value in (object(), b"\xff", loop):
        status, output = run(tool(lambda value: value), value=value)
        assert status == "failed"
        assert "did run" in output


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("error", "output"),
    [
        (ToolError("No such order."), "No such order."),
        (ValueError("bad\0"), "ValueError: bad\ufffd"),
        (SystemExit(3), "SystemExit: 3"),
        (KeyboardInterrupt(), "KeyboardInterrupt"),
        (asyncio.CancelledError(), "CancelledError"),
        (TimeoutError("upstream"), "TimeoutError: upstream"),
    ],
)
def test_whatever_a_tool_raises_is_a_failed_result(is_async, error, output, caplog):
    def plain():
        raise error

    async def coroutine():
        raise error

    assert run(tool(coroutine if is_async else plain)) == ("failed", output)
    assert ("Traceback" in caplog.text) is not isinstance(error, ToolError)


def test_an_exhausted_iterator_does_not_hang_the_call():
    status, output = run(tool(lambda: next(iter(()))))
    assert status == "failed"
    assert "StopIteration" in output


def test_inputs_may_share_names_with_the_harness():
    subject = tool(lambda function, self, ctx: [function, self, ctx.call_id])
    outcome = asyncio.run(
        run_tool(subject, {"function": 1, "self": 2}, Context(call_id="c"), max_output=100)
    )
    assert outcome.output == [1, 2, "c"]


def test_long_output_goes_to_a_workspace_file(tmp_path):
    ctx = Context(call_id="c1", workspace=tmp_path)
    status, output = run(tool(lambda: list(range(500))), ctx, max_output=20)
    assert status == "completed"
    assert output.startswith("[0, 1, 2, 3, 4, 5, 6\n")
    assert "tool-output/c1.json" in output
    assert json.loads((tmp_path / "tool-output/c1.json").read_text()) == list(range(500))


def test_long_output_that_cannot_be_saved_still_completes(tmp_path):
    (tmp_path / "tool-output").write_text("in the way")
    status, output = run(tool(lambda: "x" * 50), Context(workspace=tmp_path), max_output=5)
    assert (status, output[:6]) == ("completed", "xxxxx\n")
    assert "could not be saved" in output


@pytest.mark.parametrize("effect", ["read", "write"])
def test_an_async_tool_is_cancelled_at_its_timeout(effect):
    @tool(effect=effect, timeout=0.02)
    async def slow():
        await asyncio.Event().wait()

    status, output = run(slow)
    assert status == "failed"
    assert "was cancelled" in output
    assert ("partly happened" in output) is (effect == "write")


@pytest.mark.parametrize(("effect", "expected"), [("read", "failed"), ("write", "unknown")])
def test_a_plain_def_past_its_timeout_may_still_be_running(effect, expected):
    release = threading.Event()
    status, output = run(tool(effect=effect, timeout=0.3)(lambda: release.wait()))
    release.set()
    assert status == expected
    assert "may still be running" in output


def test_a_write_that_ignores_cancellation_is_unknown(monkeypatch):
    monkeypatch.setattr(execution, "CLEANUP_SECONDS", 0.02)

    @tool(timeout=0.02)
    async def stubborn():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await asyncio.Event().wait()

    assert run(stubborn)[0] == "unknown"


def test_cancelling_the_caller_cancels_the_tool_and_lets_it_clean_up():
    async def main():
        began, cleaned = asyncio.Event(), asyncio.Event()

        @tool
        async def slow():
            try:
                began.set()
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0)
                cleaned.set()

        task = asyncio.create_task(run_tool(slow, {}, Context(), max_output=100))
        await began.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert cleaned.is_set()

    asyncio.run(main())


async def is_large(input):
    return input["cents"] > 100


@pytest.mark.parametrize(
    ("option", "needed"),
    [
        (True, True),
        (False, False),
        (is_large, False),
        (lambda input: input.pop("cents") > 1, True),
        (lambda input: input["typo"], True),
        (lambda input: exit(), True),
        (lambda input: None, True),
    ],
)
def test_approval_checks_fail_closed_and_cannot_change_the_input(option, needed):
    arguments = {"cents": 5}
    subject = tool(needs_approval=option)(lambda cents: None)
    assert asyncio.run(needs_approval(subject, arguments)) is needed
    assert arguments == {"cents": 5}


@pytest.mark.parametrize(
    ("option", "output"),
    [
        (None, "Dry run: refund was not run."),
        (0, 0),
        (lambda input: {"refunded": input["cents"]}, {"refunded": 5}),
    ],
)
def test_a_dry_run_gives_the_declared_result(option, output):
    @tool(dry_run_result=option)
    def refund(cents: int): ...

    assert asyncio.run(stub_result(refund, {"cents": 5})) == output


@pytest.mark.parametrize(
    ("until", "fault"),
    [
        (None, "is required"),
        ("yesterday", "is not an absolute time"),
        ("2025-01-01", "has no time zone"),
        ("2026-01-01T12:00:00-01:00", "is in the future"),
    ],
)
def test_a_time_that_could_see_past_as_of_is_refused(until, fault):
    subject = tool(time_args=["until"])(lambda until=None: None)
    with pytest.raises(InvalidInput, match=f"until {fault}"):
        check_times(subject, {"until": until}, AS_OF)
    check_times(subject, {"until": until}, None)
    check_times(subject, {"until": "2026-01-01T13:00:00+01:00"}, AS_OF)


def test_ask_outside_a_turn_says_that_it_needs_one():
    status, output = run(ASK, **ASK.validate({"question": "Which?"}))
    assert status == "failed"
    assert "needs a session's turn" in output
