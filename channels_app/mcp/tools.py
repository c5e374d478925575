"""The endpoint's tools. None decides an approval or runs one of the agent's own tools."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from agentserve.web.errors import Refusal
from agentserve.web.json import Body
from channels_app.mcp import schemas
from channels_app.mcp.request import McpRequest
from channels_app.mcp.turn_wait import Subject
from sessions.actions import controls
from sessions.actions.send import Address, FollowUp, parse_token, send
from sessions.log.idempotency import IdempotencyKey
from sessions.message import Message, MessageOptions
from sessions.models import Session
from sessions.ownership import find_session

CHANNEL = "mcp"


class EndpointTool(NamedTuple):
    takes: type[Body]
    run: Callable[[McpRequest, Any], Subject]
    description: str
    read_only: bool = False


def _send(visit: McpRequest, given: schemas.Send) -> Subject:
    options = MessageOptions(title=given.title, dry_run=given.dry_run, as_of=given.as_of)
    to = Address(visit.mount.slug, CHANNEL)
    sent = send(visit.mount.working(), to, _message(visit, given, "", options))
    return Subject(sent.session_id, sent.turn_id, given.wait_seconds, sent.start_index)


def _continue(visit: McpRequest, given: schemas.Continue) -> Subject:
    slug, token = visit.mount.slug, given.continuation_token
    channel, key = parse_token(token)
    keyed = Session.objects.filter(agent=slug, channel=channel, key=key).first()
    if keyed is None:
        cure = "Send the one that you last got, or start again with send_message."
        raise Refusal("not_found", f"continuationToken: No session has it. {cure}")
    session = find_session(slug, keyed.id, visit.caller, "continue_any")
    # A model that says "yes, go ahead" must not cancel the approval by that.
    options = MessageOptions(
        when_busy=given.when_busy or "queue",
        answers=not given.when_busy,
        answers_for_anyone=visit.caller.can("continue_any"),
    )
    message = _message(visit, given, session.id, options)
    sent = send(visit.mount.working(), FollowUp(session, token), message)
    return Subject(sent.session_id, sent.turn_id, given.wait_seconds, sent.start_index)


def _check(visit: McpRequest, given: schemas.Check) -> Subject:
    return Subject(given.session_id, given.turn_id, given.wait_seconds)


def _stop(visit: McpRequest, given: schemas.Stop) -> Subject:
    session = find_session(visit.mount.slug, given.session_id, visit.caller, "continue_any")
    controls.stop(session.id, visit.caller.principal)
    return Subject(session.id, None, 0)


def _message(
    visit: McpRequest, given: schemas.Send | schemas.Continue, to: str, options: MessageOptions
) -> Message:
    sender, key = visit.caller.principal, None
    if given.idempotency_key:
        content = given.model_dump_json(exclude={"continuation_token", "wait_seconds"})
        scope = (CHANNEL, visit.mount.slug, sender, to)
        key = IdempotencyKey.of(given.idempotency_key, *scope, content=content)
    options = replace(options, workspace_files=given.workspace_files, idempotency_key=key)
    return Message.from_text(sender, given.message, options)


OFFERS = {
    "send_message": EndpointTool(
        schemas.Send,
        _send,
        "Start a conversation with {agent}, and wait for its reply. If it takes longer or needs "
        "a person, the result's `status` and `next` say so.{about}",
    ),
    "continue_session": EndpointTool(
        schemas.Continue,
        _continue,
        "Send {agent} another message in a conversation, or answer its question, and wait for "
        "its reply. It remembers what was said.",
    ),
    "check_session": EndpointTool(
        schemas.Check,
        _check,
        "Wait for work that {agent} has not finished, and get its reply or what is pending.",
        read_only=True,
    ),
    "stop_session": EndpointTool(
        schemas.Stop,
        _stop,
        "Stop what {agent} is doing in a conversation, and cancel what is pending or queued there.",
    ),
}
