"""The one action that sends a message, whether it comes by HTTP, MCP, a channel or a schedule."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC
from typing import Self

from agentserve.harness.tools.ask import ASK
from agentserve.loader import Project
from agentserve.sdk.experiments import NewSession
from agentserve.sdk.principals import is_end_user
from agentserve.web.errors import Refusal
from agentserve.web.pool import Steps, in_this_thread
from sessions.attachments import cleanup, uploads
from sessions.ids import new_id, random_hex
from sessions.lifecycle import approvals, queue, turn_end
from sessions.lifecycle.intake import (
    channel_state,
    cloud_repos,
    experiment_conditions,
    follow_ups,
    session_start,
)
from sessions.lifecycle.scheduling.queue_limits import check_queue_limit
from sessions.limits.admission import Admission
from sessions.log.transaction import Log, Transaction, no_session
from sessions.message import Message
from sessions.models import Session, Turn
from sessions.ownership import END_USER_CHANNELS
from sessions.workspaces import folders, message_files

HTTP = "http"

_TOKEN = re.compile(r"([A-Za-z0-9][\w-]{0,99}):(.{1,500})", re.ASCII | re.DOTALL)


@dataclass(frozen=True)
class Address:
    """The session that has this key, which is started if there is none. No key means a new one.

    An eval's sessions have keys of their own, so it never speaks in a real conversation.
    """

    agent: str
    channel: str = HTTP
    key: str | None = None
    eval: str = ""
    trial: str = ""

    def session(self) -> Session | None:
        return Session.objects.filter(**asdict(self)).first() if self.key else None

    def is_taken(self, tx: Transaction) -> bool:
        """Another node's session shows as a broken constraint, after which this is asked again."""
        unsaved = (Address(s.agent, s.channel, s.key, s.eval, s.trial) for s in tx.logs.values())
        return bool(self.key and (self in unsaved or self.session()))


@dataclass(frozen=True)
class FollowUp:
    """An existing session. With a continuation token, the message is refused if that is stale."""

    session: Session
    token: str | None = None
    through: str = ""
    """The channel that the message came through."""


@dataclass(frozen=True)
class Sent:
    """A committed message. `start_index` is where its events begin.

    Receipts store these fields, so one that is added needs a default.
    """

    session_id: str
    turn_id: str
    start_index: int
    continuation_token: str = ""
    created: bool = False
    waiting_for: str | None = None
    """Set if the message waits behind an open approval or question."""

    @classmethod
    def to(cls, log: Log, turn_id: str, start_index: int, *, created: bool = False) -> Self:
        waiting_for = log.waiting_for or None
        return cls(log.id, turn_id, start_index, log.continuation_token, created, waiting_for)


class _AddressChanged(Refusal):
    """The key's session was made or erased after it was looked up."""


def send(
    project: Project,
    to: Address | FollowUp,
    message: Message,
    also: Callable[[Sent], object] | None = None,
) -> Sent:
    """Commit a message, or refuse it and change nothing. `also` runs in the same transaction."""
    return in_this_thread(send_in_steps(project, to, message, also))


def send_in_steps(
    project: Project,
    to: Address | FollowUp,
    message: Message,
    also: Callable[[Sent], object] | None = None,
) -> Steps[Sent]:
    message.check_size()
    # A repeat gets the first answer, even if the session or its workspace would refuse it by now.
    if repeated := first_answer(message):
        return repeated
    admission = Admission(project.slug, project.agent.limits, message.sender)
    admission.check(message)
    repeats: list[Sent] = []

    def repeat() -> Sent | None:
        if repeated := first_answer(message):
            repeats.append(repeated)
        return repeated

    def commit(change: Callable[[Transaction], Sent], session_id: str = "") -> Steps[Sent]:
        def remembered(tx: Transaction) -> Sent:
            sent = change(tx)
            if key := message.options.idempotency_key:
                key.remember(sent.session_id, asdict(sent))
            if also:
                also(sent)
            return sent

        return admission.commit_in_steps(remembered, session_id, repeat)

    with uploads.stored(project.slug, message.sender, message.files):
        sent = yield from _deliver(project, to, message, commit)
    if repeats and message.files:
        cleanup.discard(message.files)
    return sent


_Commit = Callable[[Callable[[Transaction], Sent], str], Steps[Sent]]


def _deliver(
    project: Project, to: Address | FollowUp, message: Message, commit: _Commit
) -> Steps[Sent]:
    if isinstance(to, FollowUp):
        return (yield from _follow_up(project, to, message, commit))
    while True:
        with suppress(_AddressChanged):
            if session := to.session():
                found = FollowUp(session, through=to.channel)
                return (yield from _follow_up(project, found, message, commit))
            return (yield from _start(project, to, message, commit))


def _start(project: Project, address: Address, message: Message, commit: _Commit) -> Steps[Sent]:
    session_id, options = new_id("ses"), message.options
    cloud, state = cloud_repos.choose(project, options.cloud), channel_state.encode(options.state)
    new = NewSession(address.channel, message.sender, message.text, address.key, {**options.state})
    experiments = experiment_conditions.eligible_now(project, new, address.eval)

    def change(tx: Transaction) -> Sent:
        if address.is_taken(tx):
            raise _AddressChanged("conflict", "The key has a session by now.")
        check_queue_limit(tx, address.agent, message.sender)
        log = Log(
            session_id,
            owner=options.owner or message.sender,
            dry_run=options.dry_run or address.eval == Session.Eval.DRY,
            as_of=options.as_of and options.as_of.astimezone(UTC),
            task=options.task,
            channel_state=state,
            **vars(replace(address, key=address.key or new_key())),
        )
        turn_id = session_start.open_session(tx, log, project, message, experiments, cloud)
        return Sent.to(log, turn_id, 0, created=True)

    try:
        folders.create_workspace(project, session_id, options.workspace_dir)
        folders.check_files(address.agent, session_id, options.workspace_files)
        sent = yield from commit(change, "")
    except Refusal:
        folders.remove_workspace(address.agent, session_id)
        raise
    if sent.session_id != session_id:
        folders.remove_workspace(address.agent, session_id)
    return sent


def _follow_up(project: Project, to: FollowUp, message: Message, commit: _Commit) -> Steps[Sent]:
    session = to.session
    channel = project.channels.get(to.through) if to.through == session.channel else None
    refuse_task(session, "takes no follow-up")
    if to.token is not None:
        parse_token(to.token)
    folders.check_files(session.agent, session.id, message.options.workspace_files)

    def change(tx: Transaction) -> Sent:
        tx.lock([session.id])
        if (log := tx.logs.get(session.id)) is None:
            raise _AddressChanged("not_found", f"The session {session.id} has been erased.")
        if _is_another_users(log, message.sender):
            raise no_session(session.id)
        if to.token not in (None, log.continuation_token):
            fix = "GET the session for the new one."
            stale = f"continuationToken: Another message has replaced it. {fix}"
            raise Refusal("stale_token", stale)
        state = channel_state.for_follow_up(log, message, channel)
        is_answer = message.options.answers and log.waiting_for == "question"
        is_answer = is_answer and approvals.may_answer(log, message)
        turn_id, start_index = (_answer if is_answer else _add_turn)(tx, log, message, state)
        if message.options.state:
            log.channel_state = state
        if to.token and log.channel == HTTP:
            log.key = new_key()
        return Sent.to(log, turn_id, start_index)

    return commit(change, session.id)


def _is_another_users(log: Log, sender: str) -> bool:
    """A handler may name any session, and its owner would read what the sender is answered."""
    both = is_end_user(sender) and is_end_user(log.owner)
    return both and sender != log.owner and log.channel in END_USER_CHANNELS


def _add_turn(tx: Transaction, log: Log, message: Message, state: str) -> tuple[str, int]:
    when_busy = message.options.when_busy or follow_ups.default_when_busy(log)
    joined = when_busy == "coalesce" and log.queued and queue.joinable_turn(log, message.sender)
    if not joined:
        check_queue_limit(tx, log.agent, message.sender)
    behind = when_busy != "interrupt" and log.waiting_for != "message"
    if message.options.when_busy == "interrupt":
        if turn_end.stop_turns(tx, log, message.sender) and log.queued:
            queue.promote(tx, log)
        behind = bool(log.queued)  # The turn of a decided call is spared, and goes first.
    elif not behind:
        turn_end.interrupt(tx, log, message.sender)
    start_index = log.next_index
    if not joined:
        return queue.enqueue(tx, log, message, state, behind=behind), start_index
    queue.join(log, joined, message, state)
    return joined, start_index


def _answer(tx: Transaction, log: Log, message: Message, state: str) -> tuple[str, int]:
    """The parked turn goes on as its own sender's, and nothing changes under an approval."""
    question, options = approvals.open_question(tx, log), message.options
    if question.tool_name != ASK.name:
        # The sender's app has left its own tool unanswered, and a person's words are no result.
        return _add_turn(tx, log, replace(message, options=replace(options, when_busy=None)), state)
    call_id, files = question.call_id, options.workspace_files
    new_state = bool(message.options.state)
    check_answer_files(log, call_id, message)
    approval_waits = (files or new_state) and message_files.approval_waits(log, call_id)
    if files and approval_waits:
        fix = "Answer without them, or queue the message."
        why = f"A call that needs approval has not run yet, so files cannot be written. {fix}"
        raise Refusal("session_busy", why)
    start_index = log.next_index
    turn_id = approvals.answer(tx, log, call_id, message)
    message_files.store(log, turn_id, files)
    if new_state and not approval_waits:
        own = Turn.objects.filter(uid=turn_id, sender=message.sender)
        own.update(channel_state=state, sent_state=True)
    return turn_id, start_index


def check_answer_files(log: Log, call_id: str, message: Message) -> None:
    if message.files and message_files.approval_waits(log, call_id):
        why = "A call that needs approval has not run yet, so this answer cannot have files."
        raise Refusal("session_busy", f"{why} Answer without them, and send them afterwards.")


def first_answer(message: Message) -> Sent | None:
    key = message.options.idempotency_key
    answer = key and key.first_answer()
    return Sent(**answer) if answer else None


def refuse_task(session: Session, what: str) -> None:
    if session.task:
        fix = f"Use the session {session.root_id}." if session.root_id else "Start a new session."
        raise Refusal("task_session", f"This is a task session, which {what}. {fix}")


def parse_token(token: str) -> tuple[str, str]:
    if match := _TOKEN.fullmatch(token):
        return match[1], match[2]
    message = "continuationToken: It must look like channel:key. Send the one that you last got."
    raise Refusal("invalid_continuation_token", message)


def new_key() -> str:
    return random_hex(16)
