import pytest

from agentserve.testing import call, say
from tests.approvals.office import Request
from tests.servers import error_of, ok


@pytest.mark.parametrize("slug", ["listed", "searched"])
def test_an_mcp_tool_takes_a_policy_and_its_server_gets_the_edit(office, billing, slug):
    def refund(cents):
        input = {"order": slug, "cents": cents}
        if slug == "listed":
            return call("billing__refund", **input)
        return call("billing__call_tool", tool="refund", input=input)

    chat = office.scripts.start(
        office.api("rita", slug), slug, refund(5), refund(900), say("Done.")
    )
    request = Request(chat, slug, chat.wait_for("approval.requested"))
    assert request.asked["summary"] == "Refund 900."
    for wrong in ({"order": "another"}, {"cents": "many"}, {"tool": "purge"}):
        assert error_of(office.decide("alice", request, slug=slug, input=wrong))[0] == 400
    assert error_of(office.decide("olga", request, slug=slug))[0] == 403
    ok(office.decide("alice", request, slug=slug, input={"cents": 500}))
    chat.wait_for("turn.completed")
    card = ok(office.api("alice", slug).get(f"{chat.path}/approvals/{request.call_id}"))
    assert card["summary"] == "Refund 500."
    assert [input["cents"] for _, input in billing.desk.calls if input["order"] == slug] == [5, 500]


def test_the_shared_policy_holds_for_the_tools_that_the_rule_picks(office):
    tools = {each["name"]: each for each in ok(office.api("rita", "listed").get("/info"))["tools"]}
    assert tools["billing__purge"]["approval"]["count"] == 2
    assert tools["billing__refund"]["approval"]["count"] == 1
    assert tools["billing__find"]["approval"] is None


def test_an_entry_that_fits_no_tool_restricts_every_write_and_loosens_none(office):
    tools = {each["name"]: each for each in ok(office.api("rita", "listed").get("/info"))["tools"]}
    policy = tools["typo__refund"]["approval"]
    assert (policy["groups"], policy["when"], policy["editable"]) == (["finance"], None, [])
    assert tools["typo__find"]["approval"] is None
