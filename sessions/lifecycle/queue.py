"""Queues turns, and claims them for a runner. All of it runs inside the writer."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db.models import BigIntegerField
from django.db.models.expressions import RawSQL
from django.db.models.functions import Greatest

from agentserve.catalog import Mount
from agentserve.loader import Project
from agentserve.sdk.events import (
    TurnProgress,
    TurnQueued,
    TurnResumed,
    TurnStarted,
)
from agentserve.sdk.principals import stands_for_visitor, store_user, user_of
from agentserve.sdk.users import User
from agentserve.web import sql
from agentserve.web.errors import Refusal
from sessions import nodes
from sessions.ids import new_id
from sessions.lifecycle import end_users, turn_writers
from sessions.lifecycle.scheduling import queue_order
from sessions.lifecycle.scheduling.node_shares import Room
from sessions.lifecycle.scheduling.queue_order import ReadyTurn
from sessions.log.transaction import Draft, Log, Transaction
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
    resumed: bool = False


class _Candidate(NamedTuple):
    turn: ReadyTurn
    agent: str
    top: Project


def add_turn(
    tx: Transaction, log: Log, turn_id: str, state: Turn.State, sender: str, **columns: object
) -> None:
    by_visitor = stands_for_visitor(sender)
    row = {
        "uid": turn_id,
        "session_id": log.id,
        "agent": log.agent,
        "direct": state == Turn.State.CALLING,
        "sender": sender,
        "user": "",
        "state": state.value,
        "by_visitor": by_visitor,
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
    # A subagent or a peer does the work of a turn that has had its wait behind its sender's others.
    place, values = queue_order.next_round(log.agent, by_visitor, "" if log.parent_id else sender)
    if state == Turn.State.CALLING:
        place, values = "0", []
    names, slots = ", ".join(f'"{name}"' for name in row), "%s, " * len(row)
    insert = f"INSERT INTO agent_sessions_turn ({names}, queue_round) VALUES ({slots}{place})"
    tx.execute(insert, *row.values(), *values)


def enqueue(
    tx: Transaction, log: Log, message: Message, channel_state: str, *, behind: bool
) -> str:
    """Give a message a turn of its own, and return the turn's id."""
    turn_id = new_id("turn")
    state = Turn.State.BEHIND if behind else Turn.State.READY
    sent = {"channel_state": channel_state, "sent_state": bool(message.options.state)}
    sent["user"] = store_user(message.sender, message.user)
    sent["sent_by"] = turn_writers.column(message.sent_by)
    add_turn(tx, log, turn_id, state, message.sender, generation=message.options.generation, **sent)
    end_users.note_sender(tx, log, message)
    _add_message(log, turn_id, message)
    log.queued += 1
    if not behind:
        _mark_ready(tx, log, turn_id)
    return turn_id


def enqueue_after(tx: Transaction, log: Log, asker: Turn, call_id: str, opening: Draft) -> None:
    """Queue a turn for a decided call, with the sender, state and code of the turn that asked."""
    turn_id, behind = new_id("turn"), log.waiting_for != "message"
    state = Turn.State.BEHIND if behind else Turn.State.READY
    kept = ("user", "sent_by", "channel_state", "generation")
    same = {name: getattr(asker, name) for name in kept}
    add_turn(tx, log, turn_id, state, asker.sender or log.owner, after_approval=call_id, **same)
    log.append(turn_id, opening)
    log.queued += 1
    if not behind:
        _mark_ready(tx, log, turn_id)


def join(log: Log, turn_id: str, message: Message, channel_state: str) -> None:
    _add_message(log, turn_id, message)
    turn_writers.add([turn_id], message.sent_by)
    if message.options.state:
        Turn.objects.filter(uid=turn_id).update(channel_state=channel_state, sent_state=True)


def _add_message(log: Log, turn_id: str, message: Message) -> None:
    log.append(turn_id, message.as_event(log.agent))
    message_files.store(log, turn_id, message.options.workspace_files)


def joinable_turn(log: Log, sender: str) -> str | None:
    waiting = Turn.objects.filter(
        session_id=log.id, state__in=(Turn.State.BEHIND, Turn.State.READY), started_at=None
    )
    last = waiting.order_by("id").values_list("uid", "sender", "after_approval").last()
    return last[0] if last and last[1:] == (sender, "") else None


def promote(tx: Transaction, log: Log) -> None:
    turn = Turn.objects.filter(session_id=log.id, state=Turn.State.BEHIND).earliest("id")
    # The rounds that passed while its session was busy are not made up for.
    earliest = RawSQL(*queue_order.next_round(log.agent, turn.by_visitor))
    place = Greatest("queue_round", earliest, output_field=BigIntegerField())
    Turn.objects.filter(id=turn.id).update(state=Turn.State.READY, queue_round=place)
    _mark_ready(tx, log, turn.uid)


def requeue(tx: Transaction, log: Log, turn_id: str, was: Turn.State, reason: str) -> None:
    """Let a parked or abandoned turn be claimed again. It keeps its place in the queue."""
    turn = Turn.objects.filter(uid=turn_id, state=was)
    if turn.update(state=Turn.State.READY, resume_reason=reason, node=""):
        log.claim = ""
        _mark_ready(tx, log, turn_id)


def claim_turns(tx: Transaction, node: str, mounts: Mapping[str, Mount], room: Room) -> list[Claim]:
    """Claim ready turns from each agent in turn, within its cap and this node's room."""
    waiting: dict[str, dict[bool, list[_Candidate]]] = {}
    slots: dict[str, int] = {}
    has_room = any(free > 0 for free in room.pools.values())
    for agent in queue_order.waiting_agents(tx) if has_room else ():
        if mount := mounts.get(agent):
            slots[agent], waiting[agent] = _candidates(tx, mount, room)
    claims: list[Claim] = []
    line = list(room.in_turn(waiting))
    # Only the sessions that there is room for are locked. If another node has one of them, a turn
    # from further back takes its place.
    while line:
        chosen, line = _choose(line, slots, room)
        if not chosen:
            break
        tx.lock((each.turn.session_id for each in chosen), skip_locked=True)
        won = _mark_running(tx, node, [each for each in chosen if each.turn.session_id in tx.logs])
        for each in chosen:
            if row := won.get(each.turn.uid):
                claims.append(_claim(tx.logs[each.turn.session_id], each, row))
            else:
                slots[each.agent] += 1
                room.take(nodes.pool_of(each.top), each.agent, each.turn.sender, -1)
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
    return cap - _running(project.slug)


def _candidates(
    tx: Transaction, mount: Mount, room: Room
) -> tuple[int, dict[bool, list[_Candidate]]]:
    """Return how many of an agent's turns may start, and the first ones by `by_visitor`."""
    slots = 0
    found: dict[bool, list[_Candidate]] = {False: [], True: []}
    # Where the active generation cannot work, its turns must not hold up another's.
    active = mount.project_for("")
    able = {"": active} if active and nodes.pool_of(active) in room.pools else {}
    for only, project in (able or mount.able_generations()).items():
        free = room.pools.get(nodes.pool_of(project), 0)
        if free <= 0 or (free := min(free, CLAIMS_AT_ONCE, _free_slots(tx, project))) <= 0:
            continue
        slots, full = max(slots, free), room.full_senders(mount.slug)
        for turn in queue_order.front(
            tx, mount.slug, free, generation=only, without=full, visitors=room.takes_visitors
        ):
            if top := mount.project_for(turn.generation):
                found[bool(turn.by_visitor)].append(_Candidate(turn, mount.slug, top))
    return slots, found


def _choose(
    line: list[_Candidate], slots: dict[str, int], room: Room
) -> tuple[list[_Candidate], list[_Candidate]]:
    """Set room aside for the turns that fit. Return them, and the others."""
    chosen, left = [], []
    for each in line:
        pool, fits = nodes.pool_of(each.top), room.fits(each.agent, each.turn.sender)
        room.passed_over |= not fits
        if fits and slots[each.agent] > 0 and room.pools.get(pool, 0) > 0:
            slots[each.agent] -= 1
            room.take(pool, each.agent, each.turn.sender)
            chosen.append(each)
        else:
            left.append(each)
    return chosen, left


def _mark_running(tx: Transaction, node: str, chosen: list[_Candidate]) -> dict[str, list[Any]]:
    """Return the row of each turn that no other node has changed between the read and the lock."""
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for turn, _, top in chosen:
        alike[turn.generation, top.generation, tx.logs[turn.session_id].root_id].append(turn.uid)
    won = {}
    for (wanted, generation, root_id), ids in alike.items():
        for turn_id, *row in tx.query(
            "UPDATE agent_sessions_turn SET state = 'running', node = %s, generation = %s, "
            "started_at = COALESCE(started_at, %s) "
            f"WHERE uid IN ({sql.slots(ids)}) AND state = 'ready' AND generation = %s "
            'RETURNING uid, resume_reason, channel_state, sender, "user", '
            "EXISTS (SELECT 1 FROM agent_sessions_pendingfiles AS f "
            "WHERE f.session_id = COALESCE(%s, agent_sessions_turn.session_id))",
            *(node, generation, datetime.now(UTC), *ids, wanted, root_id or None),
        ):
            won[turn_id] = row
    return won


def _claim(log: Log, candidate: _Candidate, row: list[Any]) -> Claim:
    turn, _, top = candidate
    # The runner fails the turn of a subagent that has left the folder.
    project = top.descend(log.subagent) or top
    project = project.varied(json.loads(log.abs)) if log.abs else project
    reason, state, sender, user, has_files = row
    if reason:
        log.append(turn.uid, TurnResumed(reason=reason))
    else:
        log.append(turn.uid, TurnStarted(model=project.model.id, generation=project.generation))
        log.queued -= 1
    log.claim = new_id("claim")
    log.wake(Session.Status.RUNNING)
    sender = sender or log.owner
    sent = (state, sender, bool(has_files), user_of(sender, user))
    return Claim(log.claim, turn.uid, project, log, top, *sent, resumed=bool(reason))


def _say_why_it_waits(tx: Transaction, log: Log, turn_id: str, mount: Mount) -> None:
    if (turn := queue_order.find_ready(tx, turn_id)) is None:
        return
    try:
        project = mount.project_for(turn.generation) or mount.working()
    except Refusal as why:
        log.append(turn_id, TurnProgress(text=f"The turn waits. {why}"))
        return
    if nobody := nodes.why_nobody_runs(log.agent, nodes.pool_of(project)):
        log.append(turn_id, TurnProgress(text=f"The turn waits. {nobody}"))
    elif cap := project.agent.max_running_turns:
        # A node that runs no turns leaves each one ready, whether or not there is room for it.
        ahead = queue_order.turns_ahead(tx, log.agent, turn)
        if ahead + _running(log.agent) >= cap:
            log.append(turn_id, TurnQueued(position=ahead + 1))


def _running(agent: str) -> int:
    return Turn.objects.filter(state=Turn.State.RUNNING, agent=agent).count()
