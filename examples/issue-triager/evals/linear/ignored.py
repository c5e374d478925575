"""What the channel's code keeps from the model."""

from typing import Any

from agentserve import Trial, case, read_fixture

OWN_ID = "a9e27000-0c2e-4a46-8b8d-2f4a6c8e0b13"
COMMENTS = [
    {"id": "own", "change": {"id": OWN_ID}, "why": "its own comment"},
    {"id": "bot", "change": {"botActor": '{"name": "CI"}'}, "why": "not written by a member"},
    {"id": "aside", "change": {"parentId": None}, "why": "not a reply to the triager"},
    {"id": "erased", "change": {}, "why": "the issue has no conversation"},
]


@case(rows=COMMENTS)
async def comment(t: Trial, row: dict[str, Any]) -> None:
    webhook = read_fixture("fixtures/linear/reply.json")
    await t.deliver("linear", webhook | {"data": webhook["data"] | row["change"]})
    ignored(t, row["why"])


@case()
async def edit(t: Trial) -> None:
    """Setting a priority sends an update, which must not start the triage again."""
    await t.deliver("linear", read_fixture("fixtures/linear/outage.json") | {"action": "update"})
    ignored(t, "not a new issue or comment")


def ignored(t: Trial, why: str) -> None:
    assert t.response is not None
    t.check(t.response.status_code, 200)
    t.check(t.response.json(), {"outcome": f"ignored: {why}"})
    t.check(t.session_id, None)
