"""A case plays the approvers that a policy names, but never for a call that would really run."""

from tests.evals.instructed_model import by_name, do, faults, run_all, write
from tests.servers import data, error_of, ok


def test_a_case_decides_edits_and_checks_the_policy(tmp_path, eval_site):
    source = """
    WIRE = do({"wire": {"order": "A", "cents": 900}})

    @case
    async def at_once(t):
        await t.send(WIRE)
        t.asked_approval("wire", groups=["finance"], count=2, summary="Wire 900")
        await t.approve(edit={"cents": 500})
        t.succeeded()
        t.called_tool("wire", input={"cents": 900}, approved_input={"cents": 500})

    @case
    async def one_by_one(t):
        await t.send(WIRE)
        await t.approve(by="ann")
        t.parked("wire")
        await t.approve(by="bob", edit={"cents": 500})
        t.parked("wire")
        await t.deny(by="ann", reason="Too little")
        t.called_tool("wire", status="denied", approved_input=None)

    @case
    async def confirmed(t):
        await t.send(do({"tip": {"order": "A", "cents": 1}}), user="ann")
        t.asked_approval("tip", by="user")
        await t.approve()
        t.called_tool("tip", status="completed")
        t.not_asked_approval("wire")

    @case
    async def later(t):
        asking = await t.send(do({"credit": {"order": "A", "cents": 900}}))
        asking.succeeded()
        asking.asked_approval("credit", wait=False)
        await t.send("Thanks")
        await t.approve(edit={"cents": 5})
        asking.succeeded()
        asking.called_tool("credit", status="completed", approved_input={"cents": 5})

    @case
    async def left_open(t):
        await t.send(do({"credit": {"order": "A", "cents": 900}}))
        t.succeeded()
    """
    result = run_all(write(tmp_path, {"evals/a.py": source}), eval_site)
    assert faults(result) == []
    [session] = by_name(result)["left_open"].session_ids
    assert ok(eval_site.agent("clerk").get(f"/session/{session}/approvals"))["approvals"] == []


def test_checks_of_approvals_fail_when_they_should_and_a_live_call_keeps_its_policy(
    tmp_path, eval_site
):
    source = """
    WIRE = do({"wire": {"order": "live", "cents": 900}})

    @case
    async def wrong(t):
        await t.send(WIRE)
        t.asked_approval("wire", groups=["legal"])
        t.not_asked_approval("wire")
        await t.approve()
        t.called_tool("wire", approved_input={"cents": 500})

    @case(live=True)
    async def live(t):
        await t.send(WIRE)
        await t.approve()
    """
    found = by_name(run_all(write(tmp_path, {"evals/a.py": source}), eval_site))
    assert [check.ok for check in found["wrong"].checks] == [False] * 3
    assert "finance" in found["wrong"].checks[0].actual
    assert "Only a member of the group finance" in found["live"].error


def test_a_real_conversation_takes_no_stand_in(eval_site):
    chat = eval_site.agent("clerk").start(do({"wire": {"order": "A", "cents": 900}}))
    [ask] = data(chat.settle(), "approval.requested")
    assert error_of(chat.decide(ask["callId"], "approve", standIn="ann")) == (
        400,
        "invalid_request",
    )
    chat.post("/stop")
