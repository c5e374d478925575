"""Queues turns, and claims them for a runner. All of it runs inside the writer."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from agentserve.catalog import Mount
from agentserve.config import Pool, get_config
from agentserve.loader import Project
from agentserve.sdk.events import (
    TurnProgress,
    TurnQueued,
    TurnResumed,
    TurnStarted,
)
from agentserve.sdk.principals import store_user, user_of
from agentserve.sdk.users import User
from agentserve.web.errors import Refusal
from sessions import nodes
from sessions.ids import new_id
from sessions.lifecycle import end_users
from sessions.log.transaction import Log, Transaction
from sessions.message import Message
from sessions.models import Session, Turn
from sessions.workspaces import message_files

CLAIMS_AT_ONCE = 200
_CAP_LOCK = 0x7475726E73


@dataclass(frozen=True, slots=True)
class Claim:
    """The right to run a turn, for as long as the session's row holds `token`."""

    token: str
    turn_id: str
    project: Project
    log: Log
    top: Project
    """The whole agent, of which `project` may be a subagent."""
    channel_state: str = ""
    sender: str = ""
    has_files: bool = False
    """Whether a message's files may be waiting to be written."""
    user: User | None = None


def check_queue_limit(tx: Transaction, agent: str) -> None:
    limit = get_config().max_queued_turns
    [(waiting,)] = tx.query(
        "SELECT COUNT(*) FROM agent_sessions_turn "
        "WHERE state IN ('behind', 'ready') AND agent = %s",
        agent,
    )
    if waiting >= limit:
        raise Refusal("queue_full", f"{limit:,} turns are waiting for {agent}. Try again shortly.")


def add_turn(
    tx: Transaction, log: Log, turn_id: str, state: Turn.State, sender: str, **columns: object
) -> None:
    row = {
        "uid": turn_id,
        "session_id": log.id,
        "agent": log.agent,
        "direct": state == Turn.State.CALLING,
        "sender": sender,
        "user": "",
        "state": state.value,
        "first_index": log.next_index,
        "generation": "",
        "channel_state": log.channel_state,
        "resume_reason": "",
        "node": "",
        "created_at": datetime.now(UTC),
        "run_ms": 0,
        "failure": "",
        "input_tokens": 0,
        "output_tokens": 0,
    } | columns
    tx.insert(Turn, list(row), [row.values()])


def enqueue(
    tx: Transaction, log: Log, message: Message, channel_state: str, *, behind: bool
) -> str:
    """Give a message a turn of its own, and return the turn's id."""
    turn_id = new_id("turn")
    state = Turn.State.BEHIND if behind else Turn.State.READY
    sent = {"channel_state": channel_state, "sent_state": bool(message.options.state)}
    sent["user"] = store_user(message.sender, message.user)
    add_turn(tx, log, turn_id, state, message.sender, generation=message.options.generation, **sent)
    end_users.note_sender(tx, log, message)
    _add_message(log, turn_id, message)
    log.queued += 1
    if not behind:
        _mark_ready(tx, log, turn_id)
    return turn_id


def join(log: Log, turn_id: str, message: Message, channel_state: str) -> None:
    _add_message(log, turn_id, message)
    if message.options.state:
        Turn.objects.filter(uid=turn_id).update(channel_state=channel_state, sent_state=True)


def _add_message(log: Log, turn_id: str, message: Message) -> None:
    log.append(turn_id, message.as_event())
    message_files.store(log, turn_id, message.options.workspace_files)


def joinable_turn(log: Log, sender: str) -> str | None:
    waiting = Turn.objects.filter(
        session_id=log.id, state__in=(Turn.State.BEHIND, Turn.State.READY), started_at=None
    )
    last = waiting.order_by("id").values_list("uid", "sender").last()
    return last[0] if last and last[1] == sender else None


def promote(tx: Transaction, log: Log) -> None:
    turn = Turn.objects.filter(session_id=log.id, state=Turn.State.BEHIND).earliest("id")
    Turn.objects.filter(id=turn.id).update(state=Turn.State.READY)
    _mark_ready(tx, log, turn.uid)


def requeue(tx: Transaction, log: Log, turn_id: str, was: Turn.State, reason: str) -> None:
    """Let a parked or abandoned turn be claimed again. It keeps its place in the queue."""
    turn = Turn.objects.filter(uid=turn_id, state=was)
    if turn.update(state=Turn.State.READY, resume_reason=reason, node=""):
        log.claim = ""
        _mark_ready(tx, log, turn_id)


def claim_turns(
    tx: Transaction, node: str, mounts: Mapping[str, Mount], capacity: dict[Pool, int]
) -> list[Claim]:
    """Claim the oldest ready turns of each agent, within its cap and this node's capacity."""
    claims: list[Claim] = []
    waiting = "SELECT agent FROM agent_sessions_turn WHERE state = 'ready' "
    for (agent,) in tx.query(waiting + "GROUP BY agent ORDER BY MIN(id)") if capacity else ():
        if (mount := mounts.get(agent)) is None:
            continue
        # Where the active generation cannot work, its turns must not hold up another's.
        active = mount.project_for("")
        able = {"": active} if active and nodes.pool_of(active) in capacity else {}
        for only, project in (able or mount.able_generations()).items():
            free = capacity.get(nodes.pool_of(project), 0)
            if free > 0 and (free := min(free, CLAIMS_AT_ONCE, _free_slots(tx, project))) > 0:
                claims += _claim(tx, node, mount, free, only, capacity)
    for log, turn_id in tx.enqueued:
        if not log.claim and (mount := mounts.get(log.agent)):
            _say_why_it_waits(tx, log, turn_id, mount)
    return claims


def _mark_ready(tx: Transaction, log: Log, turn_id: str) -> None:
    log.wake(Session.Status.QUEUED)
    tx.enqueued.append((log, turn_id))
    tx.queue_changed = True


def _free_slots(tx: Transaction, project: Project) -> int:
    cap = project.agent.max_running_turns
    if cap is None:
        return CLAIMS_AT_ONCE
    # Two nodes must not both count the same free slot. A lock for each agent could deadlock.
    if tx.postgres:
        tx.execute("SELECT pg_advisory_xact_lock(%s)", _CAP_LOCK)
    return cap - Turn.objects.filter(state=Turn.State.RUNNING, agent=project.slug).count()


def _claim(
    tx: Transaction, node: str, mount: Mount, most: int, only: str, capacity: dict[Pool, int]
) -> list[Claim]:
    ready = tx.query(
        "SELECT uid, session_id, generation FROM agent_sessions_turn "
        f"WHERE state = 'ready' AND agent = %s {'AND generation = %s' * bool(only)} "
        "AND session_id NOT IN "
        "(SELECT session_id FROM agent_sessions_turn WHERE state = 'calling' AND blocks_queue) "
        "ORDER BY id LIMIT %s",
        mount.slug,
        *filter(None, [only]),
        most,
    )
    tx.lock((session_id for _, session_id, _ in ready), skip_locked=True)
    claims = []
    for turn_id, session_id, generation in ready:
        log, top = tx.logs.get(session_id), mount.project_for(generation)
        if log is None or top is None or capacity.get(nodes.pool_of(top), 0) <= 0:
            continue
        # The runner fails the turn of a subagent that has left the folder.
        project = top.descend(log.subagent) or top
        project = project.varied(json.loads(log.abs)) if log.abs else project
        # Another node may have changed the turn between the read and the lock.
        won = tx.query(
            "UPDATE agent_sessions_turn SET state = 'running', node = %s, generation = %s, "
            "started_at = COALESCE(started_at, %s) "
            "WHERE uid = %s AND state = 'ready' AND generation = %s "
            'RETURNING resume_reason, channel_state, sender, "user", '
            "EXISTS (SELECT 1 FROM agent_sessions_pendingfiles AS f WHERE f.session_id = %s)",
            node,
            project.generation,
            datetime.now(UTC),
            turn_id,
            generation,
            log.top_id,
        )
        if not won:
            continue
        capacity[nodes.pool_of(top)] -= 1
        [(reason, state, sender, user, has_files)] = won
        if reason:
            log.append(turn_id, TurnResumed(reason=reason))
        else:
            log.append(turn_id, TurnStarted(model=project.model.id, generation=project.generation))
            log.queued -= 1
        log.claim = new_id("claim")
        log.wake(Session.Status.RUNNING)
        sender = sender or log.owner
        sent = (state, sender, bool(has_files), user_of(sender, user))
        claims.append(Claim(log.claim, turn_id, project, log, top, *sent))
    return claims


def _say_why_it_waits(tx: Transaction, log: Log, turn_id: str, mount: Mount) -> None:
    ready = tx.query(
        "SELECT id, generation FROM agent_sessions_turn WHERE uid = %s AND state = 'ready'", turn_id
    )
    if not ready:
        return
    [(place, generation)] = ready
    try:
        project = mount.project_for(generation) or mount.working()
    except Refusal as why:
        log.append(turn_id, TurnProgress(text=f"The turn waits. {why}"))
        return
    if nobody := nodes.why_nobody_runs(log.agent, nodes.pool_of(project)):
        log.append(turn_id, TurnProgress(text=f"The turn waits. {nobody}"))
    elif (cap := project.agent.max_running_turns) and _is_held_back(tx, log.agent, place, cap):
        ahead = Turn.objects.filter(state=Turn.State.READY, agent=log.agent, id__lte=place)
        log.append(turn_id, TurnQueued(position=ahead.count()))


def _is_held_back(tx: Transaction, agent: str, place: int, cap: int) -> bool:
    """A node that runs no turns leaves each one ready, whether or not there is room for it."""
    [(others,)] = tx.query(
        "SELECT COUNT(*) FROM agent_sessions_turn "
        "WHERE agent = %s AND (state = 'running' OR (state = 'ready' AND id < %s))",
        agent,
        place,
    )
    return bool(others >= cap)
