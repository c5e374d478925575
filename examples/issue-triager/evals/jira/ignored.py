"""What the channel's code keeps from the model."""

from typing import Any

from agentserve import Trial, case, read_fixture

OWN = "A bug.\n\nAutomatic triage 0123456789ab"
APP = {"accountId": "an-app", "accountType": "app"}
STAFF = {"type": "role", "value": "Administrators"}
COMMENTS = [
    {"id": "own", "change": {"body": OWN}, "why": "its own comment"},
    {"id": "app", "change": {"author": APP}, "why": "not written by a person"},
    {"id": "restricted", "change": {"visibility": STAFF}, "why": "a restricted comment"},
    {"id": "internal", "change": {"jsdPublic": False}, "why": "a restricted comment"},
    {"id": "erased", "change": {}, "why": "the issue has no conversation"},
]


@case(rows=COMMENTS)
async def comment(t: Trial, row: dict[str, Any]) -> None:
    webhook = read_fixture("fixtures/jira/reply.json")
    await t.deliver("jira", webhook | {"comment": webhook["comment"] | row["change"]})
    assert t.response is not None
    t.check(t.response.json(), {"outcome": f"ignored: {row['why']}"})
    t.check(t.session_id, None)
