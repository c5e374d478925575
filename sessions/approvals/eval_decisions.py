"""Lets an eval decide in the place of the people whom a policy names, where that is harmless."""

from agentserve.access.callers import Caller
from agentserve.config import get_config
from agentserve.web.errors import Refusal
from sessions.models import Approval


def stand_in(caller: Caller, approval: Approval, name: str) -> Caller:
    """Return who decides. For a call that really runs on a shared server, that is the caller."""
    if not approval.session.eval:
        raise Refusal("invalid_request", "standIn: Only a session of an eval takes this.")
    if not (approval.stubbed or get_config().dev):
        return caller
    agent = approval.session.agent
    caller.require_reach(agent)
    principal = approval.requester if approval.by == Approval.By.USER else f"eval:{name}"
    return Caller(principal, frozenset({"approve"}), agent, groups=frozenset(approval.groups))
