"""How a session begins, whether a caller or another session starts it. It runs in the writer."""

import json
from collections.abc import Sequence
from dataclasses import replace

from agentserve.loader import Project
from agentserve.sdk.events import CloudChoice, SessionStarted, SubagentStarted
from agentserve.sdk.principals import as_peer_sees, is_end_user, user_of
from sessions import signals
from sessions.attachments import session_files
from sessions.ids import new_id
from sessions.lifecycle import queue, subagents
from sessions.lifecycle.intake import cloud_repos
from sessions.lifecycle.scheduling.queue_limits import check_queue_limit
from sessions.log.transaction import Log, Transaction
from sessions.message import Message, MessageOptions, StoredPart
from sessions.models import Turn

_TITLE_CHARS = 80
_MAX_TITLE_CHARS = 200


def open_session(
    tx: Transaction,
    log: Log,
    project: Project,
    message: Message,
    experiments: Sequence[str] = (),
    cloud: CloudChoice | None = None,
) -> str:
    """Store a new session with its first message, and return that turn's id."""
    title = (message.options.title or "")[:_MAX_TITLE_CHARS]
    title = title or " ".join(message.text[: 4 * _TITLE_CHARS].split())[:_TITLE_CHARS]
    title = title or ", ".join(file.name for file in message.files.values())[:_TITLE_CHARS]
    if experiments:  # The experiments app sets `log.abs`.
        signals.enrolling.send(Log, log=log, project=project, eligible=experiments)
    started = SessionStarted(
        agent=log.agent,
        generation=project.generation,
        channel=log.channel,
        dry_run=log.dry_run,
        as_of=log.as_of,
        abs=json.loads(log.abs) if log.abs else {},
        parent_session_id=log.parent_id,
        subagent=log.subagent or None,
        cloud=None if log.subagent else cloud or cloud_repos.choose(project),
    )
    tx.create(log, title).append("", started)
    return queue.enqueue(tx, log, message, log.channel_state, behind=False)


def open_child(
    tx: Transaction,
    parent: Log,
    project: Project,
    call_id: str,
    prompt: str,
    experiments: Sequence[str] = (),
) -> SubagentStarted:
    """Start the session of a subagent or a peer. The call is its key, so no call has two."""
    child = Log(
        id=new_id("ses"),
        agent=project.slug,
        channel=subagents.CHANNEL if project.subagent else subagents.PEER_CHANNEL,
        owner=parent.owner if project.subagent else as_peer_sees(parent.agent, parent.owner),
        dry_run=parent.dry_run,
        as_of=parent.as_of,
        key=call_id,
        task=True,
        parent_id=parent.id,
        root_id=parent.top_id,
        subagent=project.subagent,
        eval=parent.eval,
        trial=parent.trial,
        abs=parent.abs if project.subagent else "",
    )
    turn = Turn.objects.get(uid=subagents.active_turn(parent))
    child.channel_state = turn.channel_state if project.subagent else ""
    # A subagent is part of its parent's turn, so a deployment in between must not change its code.
    options = MessageOptions(generation=project.generation if project.subagent else "")
    sender = turn.sender or parent.owner
    user = user_of(sender, turn.user)
    if user and is_end_user(sender) and not project.subagent:
        sender = as_peer_sees(parent.agent, sender)
        user = replace(user, id=sender)
    if not project.subagent:
        check_queue_limit(tx, project.slug, sender)
    message = Message.from_text(sender, prompt, options, user)
    named = session_files.named_in(prompt, child.agent, parent.id)
    parts = [*message.parts, *map(StoredPart, named)]
    message = replace(message, parts=parts, sent_by=turn.sent_by.splitlines())
    open_session(tx, child, project, message, experiments)
    return SubagentStarted(
        call_id=call_id,
        child_session_id=child.id,
        name=child.subagent_name,
        peer=not project.subagent,
    )
