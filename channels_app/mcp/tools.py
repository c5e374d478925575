"""The endpoint's tools. None decides an approval or runs one of the agent's own tools."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from agentserve.web.errors import Refusal
from agentserve.web.json import Body
from channels_app.mcp import schemas
from channels_app.mcp.request import McpRequest
from channels_app.mcp.turn_wait import WatchedTurn
from sessions.actions.send import Address, FollowUp, parse_token, send
from sessions.actions.stop import stop
from sessions.api.output_schema import admitted_schema
from sessions.log.idempotency import IdempotencyKey
from sessions.message import Message, MessageOptions
from sessions.models import Session
from sessions.ownership import find_session, get_session, may_use

CHANNEL = "mcp"


class EndpointTool(NamedTuple):
    takes: type[Body]
    run: Callable[[McpRequest, Any], WatchedTurn]
    description: str
    read_only: bool = False


def _send(request: McpRequest, given: schemas.Send) -> WatchedTurn:
    options = MessageOptions(title=given.title, dry_run=given.dry_run, as_of=given.as_of)
    to, project = Address(request.mount.slug, CHANNEL), request.mount.working()
    schema = admitted_schema(request.caller, project, given.output_schema)
    options = replace(options, output_schema=schema)
    sent = send(project, to, _message(request, given, "", options))
    return WatchedTurn(sent.session_id, sent.turn_id, given.wait_seconds, sent.start_index)


def _continue(request: McpRequest, given: schemas.Continue) -> WatchedTurn:
    slug, token = request.mount.slug, given.continuation_token
    channel, key = parse_token(token)
    keyed = Session.objects.filter(agent=slug, channel=channel, key=key).first()
    if keyed is None or (request.caller.is_end_user and not may_use(request.caller, keyed)):
        advice = "Send the one that you last got, or start again with send_message."
        raise Refusal("not_found", f"continuationToken: No session has it. {advice}")
    session = find_session(slug, keyed.id, request.caller, "continue_any")
    # A model that says "yes, go ahead" must not cancel the approval by that.
    options = MessageOptions(
        when_busy=given.when_busy or "queue",
        answers=not given.when_busy,
        answers_for_anyone=request.caller.can("continue_any"),
    )
    message = _message(request, given, session.id, options)
    sent = send(request.mount.working(), FollowUp(session, token), message)
    return WatchedTurn(sent.session_id, sent.turn_id, given.wait_seconds, sent.start_index)


def _check(request: McpRequest, given: schemas.Check) -> WatchedTurn:
    return WatchedTurn(given.session_id, given.turn_id, given.wait_seconds)


def _stop(request: McpRequest, given: schemas.Stop) -> WatchedTurn:
    session = get_session(request.mount.slug, given.session_id)
    stop(request.caller, session)
    return WatchedTurn(session.id, None, 0)


def _message(
    request: McpRequest, given: schemas.Send | schemas.Continue, to: str, options: MessageOptions
) -> Message:
    sender, key = request.caller.principal, None
    if given.idempotency_key:
        content = given.model_dump_json(exclude={"continuation_token", "wait_seconds"})
        scope = (CHANNEL, request.mount.slug, sender, to)
        key = IdempotencyKey.of(given.idempotency_key, *scope, content=content)
    options = replace(options, workspace_files=given.workspace_files, idempotency_key=key)
    return Message.from_caller(request.caller, given.message, options).with_files(given.attachments)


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
