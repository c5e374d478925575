"""Delegation to another agent of this server.

The peer's session is a child of the caller's, as a subagent's is. So the caller parks and holds no
slot, a stop and the cost pass between the two, and a crash cannot repeat the request.
"""

from collections.abc import Sequence

from agentserve.catalog import catalog
from agentserve.connections.peers import find_peer
from agentserve.masking.maskers import mask
from agentserve.sdk.events import Action, ActionResult, SubagentStarted
from agentserve.sdk.experiments import NewSession
from agentserve.sdk.principals import as_peer_sees
from agentserve.web.errors import Refusal
from sessions.lifecycle import call_results, subagents
from sessions.lifecycle.intake import experiment_conditions, session_start
from sessions.log.transaction import Log, Transaction
from sessions.models import Session
from sessions.turns.journal import retry_on_outage
from sessions.workspaces import folders

MAX_DEPTH = 3


async def prepare(caller: Log, action: Action, slug: str) -> ActionResult | None:
    """Give the peer its workspace, or return why the call cannot be made."""
    try:
        await retry_on_outage(_prepare, caller, slug)
    except Refusal as refusal:
        return _refused(action, refusal)
    return None


async def experiments(caller: Log, slug: str, message: str) -> list[str]:
    peer = catalog.projects().get(slug)
    new = NewSession(subagents.PEER_CHANNEL, as_peer_sees(caller.agent, caller.owner), message)
    return await experiment_conditions.eligible(peer, new, caller.eval) if peer else []


def open_peer(
    tx: Transaction, caller: Log, action: Action, slug: str, message: str, joins: Sequence[str]
) -> SubagentStarted | ActionResult:
    try:
        return session_start.open_child(tx, caller, find_peer(slug), action.call_id, message, joins)
    except Refusal as refusal:
        return _refused(action, refusal)


def _prepare(caller: Log, slug: str) -> None:
    above = [session.agent for session in reversed(subagents.lineage(caller.id))]
    chain = list(dict.fromkeys(above))
    path = " > ".join([*chain, slug])
    if slug in chain:
        raise Refusal("conflict", f"It would make a loop: {path}. Answer with what you have.")
    if len(chain) > MAX_DEPTH:
        raise Refusal("conflict", f"A request is passed on at most {MAX_DEPTH} times: {path}.")
    peer = find_peer(slug)
    # A peer has one workspace for all that it is asked in a conversation.
    owner = as_peer_sees(caller.agent, caller.owner)
    if not Session.objects.filter(agent=slug, owner=owner, root_id=caller.top_id).exists():
        folders.create_workspace(peer, caller.top_id)


def _refused(action: Action, why: Refusal) -> ActionResult:
    return call_results.result(action, "failed", mask(f"The call did not run. {why}"))
