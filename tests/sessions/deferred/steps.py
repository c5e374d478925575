"""What the tests of `Approval(wait=False)` do again and again."""

from agentserve.testing import call, say
from tests.servers import data
from tests.sessions.scripted_agents import settled

PENDING = say("It is with our team.")


def refund(order, **more):
    return call("refund", order=order, cents=900, **more)


def requested(chat):
    """Wait until the session is idle, and return the id of the last call that was put up."""
    events = settled(chat)
    assert events[-1]["data"] == {"reason": "message"}
    return data(events, "approval.requested")[-1]["callId"]


def heard(scripts, name):
    """The texts of the conversation's last request to the model."""
    return [message["text"] for message in scripts.requests(name)[-1].messages]
