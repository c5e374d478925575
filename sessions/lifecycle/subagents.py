"""Keeps a session and its subagents' sessions in step. What takes a `tx` runs in the writer.

A subagent's requests to a person are repeated in the log of every session above it, and a parked
parent's status is that of its children. So a client that follows the top session needs no other.
"""

from collections.abc import Iterator

from agentserve.sdk import events
from sessions.attachments import storage
from sessions.lifecycle import queue
from sessions.log.transaction import Log, Transaction
from sessions.models import Session, Turn

CHANNEL = "subagent"
PEER_CHANNEL = "peer"

ACTIVE = (Turn.State.READY, Turn.State.RUNNING, Turn.State.PARKED)

Relayed = (
    events.ApprovalRequested
    | events.ApprovalUpdated
    | events.ApprovalResolved
    | events.QuestionRequested
    | events.QuestionAnswered
    | events.QuestionCancelled
)


def descendants(session_id: str) -> list[str]:
    found: list[str] = []
    path = "parent_id"
    while level := list(Session.objects.filter(**{path: session_id}).values_list("id", flat=True)):
        found += level
        path = f"parent__{path}"
    return found


def lineage(session_id: str) -> list[Session]:
    """Return a stored session and those above it, the top one last."""
    line = list(Session.objects.filter(id=session_id))
    return line + lineage(line[0].parent_id) if line and line[0].parent_id else line


def children(tx: Transaction, log: Log, *, over: bool = False) -> list[Log]:
    """Return the children that are at work or waiting. `over` adds the others."""
    stored = Session.objects.filter(parent_id=log.id)
    tx.lock(
        (stored if over else stored.exclude(status__in=Session.OVER)).values_list("id", flat=True)
    )
    # Rows lag behind the transaction, which may have made or ended some of these.
    own = (each for each in tx.logs.values() if each.parent_id == log.id)
    return [child for child in own if over or child.status not in Session.OVER]


def active_turn(log: Log) -> str:
    turns = Turn.objects.filter(session_id=log.id, state__in=ACTIVE)
    return turns.values_list("uid", flat=True).get()


def relay(tx: Transaction, log: Log, event: Relayed) -> None:
    origin = {"child_session_id": log.id, "subagent": log.subagent or log.agent}
    known = {name: value for name, value in origin.items() if name in type(event).model_fields}
    for ancestor in _ancestors(tx, log):
        ancestor.append(active_turn(ancestor), event.model_copy(update=known))


def relay_file(tx: Transaction, log: Log, created: events.FileCreated) -> None:
    """In each session above, the file comes from the call that started the one below."""
    for ancestor in _ancestors(tx, log):
        own = {"call_id": log.key, "url": storage.url_of(ancestor.agent, created.id)}
        ancestor.append(active_turn(ancestor), created.model_copy(update=own))
        log = ancestor


def is_parked(log: Log) -> bool:
    """Whether the turn of a session that has one holds no claim and asks for none."""
    return not log.claim and log.status != Session.Status.QUEUED


def mirror_children(tx: Transaction, log: Log, turn_id: str) -> bool:
    """Give a parked session its children's status. Return False if it has none to wait for."""
    awaited = children(tx, log)
    if any(child.status != Session.Status.WAITING for child in awaited):
        log.wake(Session.Status.RUNNING)
    elif awaited:
        # A question goes first, so that a message meant as its answer does not end the turn.
        asks = any(child.waiting_for == "question" for child in awaited)
        waiting = events.SessionWaiting(reason="question" if asks else "approval")
        said = not log.fresh or log.fresh[-1].type == waiting.type
        if not (said and log.waiting_for == waiting.reason):
            log.wait(turn_id, waiting)
    return bool(awaited)


def update_ancestors(tx: Transaction, log: Log) -> None:
    """Pass a change of a session's status upward. A parent goes on after its last child."""
    for ancestor in _ancestors(tx, log):
        if is_parked(ancestor):
            turn_id = active_turn(ancestor)
            if not mirror_children(tx, ancestor, turn_id):
                queue.requeue(tx, ancestor, turn_id, Turn.State.PARKED, "subagent")


def erase(tx: Transaction, log: Log) -> None:
    for child in children(tx, log, over=True):
        erase(tx, child)
    tx.erase(log)


def _ancestors(tx: Transaction, log: Log) -> Iterator[Log]:
    while log.parent_id:
        log = tx.open(log.parent_id)
        yield log
