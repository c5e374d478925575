"""Routes that change a conversation: send, follow up, stop and fork."""

import re
from collections.abc import Callable
from dataclasses import replace

from django.http import HttpResponse
from rest_framework.request import Request

from agentserve.access.callers import Caller
from agentserve.access.end_users.admission import require_admitted
from agentserve.access.end_users.inputs import check_fields
from agentserve.access.end_users.request_limits import check_stream_limits
from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import any_caller, needs
from agentserve.catalog import catalog
from agentserve.deployments import generation_header
from agentserve.deployments.api import AgentView
from agentserve.loader import Project
from agentserve.sdk.principals import end_user
from agentserve.sdk.users import User
from agentserve.web.errors import Refusal
from agentserve.web.json import read_body
from agentserve.web.origin import origin_of
from agentserve.web.pool import Steps
from agentserve.web.pooled_handler import Application, Handover
from agentserve.web.routes import Ok, reply, route
from sessions.actions.delete import delete
from sessions.actions.fork import fork
from sessions.actions.send import Address, FollowUp, Sent, refuse_task, send_in_steps
from sessions.actions.stop import stop
from sessions.api import schemas
from sessions.api.attachments import read_message
from sessions.api.history import summarise
from sessions.api.output_schema import admitted_schema
from sessions.eval_header import HEADER, TRIAL, check_same_eval, eval_of, trial_of
from sessions.log.fanout import fanout
from sessions.log.idempotency import IdempotencyKey
from sessions.message import Message, MessageOptions
from sessions.ownership import find_session, get_session, require_use

_KEY = "Idempotency-Key"
# W3C Trace Context. A header that is not well-formed is to be ignored.
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(?=-|$)")
_AIM = (HEADER, generation_header.HEADER)

MakeStream = Callable[[Caller, str, schemas.Accepted], Application]
"""Makes the stream that answers a caller's message to an agent."""


def traceparent_of(request: Request, caller: Caller) -> str:
    """It picks the trace that a turn joins and whether that is sampled, so no end user sets it."""
    found = _TRACEPARENT.match(request.META.get("HTTP_TRACEPARENT", ""))
    return found[0] if found and not caller.is_end_user else ""


def _expect_reader(sent: Sent) -> None:
    fanout.expect(sent.session_id, sent.start_index)


class SendingView(AgentView):
    answer_stream: MakeStream | None = None

    def message_options(self, body: schemas.NewSession | schemas.FollowUp) -> MessageOptions:
        check_fields(self.caller, body)
        # Tools trust the state, since only a channel's own code can set it.
        if body.channel_state and not (eval_of(self.request) and self.caller.can("run_evals")):
            needs = f"It needs {HEADER} and the right to run evals."
            raise Refusal("forbidden", f"channelState: {needs}")
        sender, key = self.caller.principal, None
        if given := self.request.META.get("HTTP_IDEMPOTENCY_KEY"):
            # A retry may carry a newer token, and it is still the same message.
            content = body.model_dump_json(exclude={"continuation_token"})
            scope = (self.mount.slug, sender, self.kwargs.get("sessionId", ""))
            content += eval_of(self.request) + self.mount.pinned
            key = IdempotencyKey.of(given, *scope, content=content)
        return MessageOptions(
            workspace_files=body.workspace_files,
            state=body.channel_state,
            idempotency_key=key,
            generation=self.mount.pinned,
            traceparent=traceparent_of(self.request, self.caller),
            output_schema=admitted_schema(self.caller, self.mount.working(), body.output_schema),
        )

    def message(
        self, body: schemas.NewSession | schemas.FollowUp, options: MessageOptions
    ) -> Message:
        if not (given := body.send_as):
            message = Message.from_caller(self.caller, body.message, options)
            return message.with_files(body.attachments)
        if not self.caller.can("users"):
            raise Refusal("forbidden", "sendAs: This needs a token with the scope users.")
        require_admitted(self.mount.slug, sender := end_user(given.id))
        options = replace(options, owner=self.caller.principal)
        user = User(given.id, given.name, given.claims)
        message = Message.from_text(sender, body.message, options, user)
        return replace(message, sent_by=[self.caller.principal]).with_files(body.attachments)

    def deliver(
        self, project: Project, to: Address | FollowUp, message: Message, *, stream: bool
    ) -> Steps[HttpResponse]:
        if not (stream and self.answer_stream):
            return reply(self.accepted((yield from send_in_steps(project, to, message))))
        check_stream_limits(self.caller)
        if isinstance(to, FollowUp):  # Staff may have the right to continue it, but not to read it.
            require_use(self.caller, to.session, "view_any")
        accepted = self.accepted((yield from send_in_steps(project, to, message, _expect_reader)))
        return Handover(self.answer_stream(self.caller, self.mount.slug, accepted))

    def accepted(self, sent: Sent) -> schemas.Accepted:
        url = catalog.playground_url(self.mount.slug, sent.session_id, origin_of(self.request))
        return schemas.Accepted(
            session_id=sent.session_id,
            continuation_token=sent.continuation_token,
            turn_id=sent.turn_id or None,
            start_index=sent.start_index,
            playground_url=url,
            trace_url=url + "&view=trace",
        )


class NewSessionView(SendingView):
    @needs("chat")
    @open_to_end_users
    @route(
        "createSession",
        schemas.Accepted,
        schemas.NewSession,
        headers=[_KEY, *_AIM, TRIAL],
        may_stream=True,
    )
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Start a session with a message. The answer comes once the message is stored."""
        body = read_message(schemas.NewSession, request)
        project = self.mount.working()
        options = replace(
            self.message_options(body),
            title=body.title,
            dry_run=body.dry_run,
            as_of=body.as_of,
            cloud=body.cloud.as_cloud() if body.cloud else None,
        )
        message = self.message(body, options)
        to = Address(project.slug, eval=eval_of(request), trial=trial_of(request))
        return self.in_steps(self.deliver(project, to, message, stream=body.stream))


class SessionView(SendingView):
    @any_caller
    @open_to_end_users
    @route("getSession", schemas.SessionDetail)
    def get(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """Read a session's state."""
        session = find_session(slug, sessionId, self.caller, "view_any")
        return reply(schemas.SessionDetail(**summarise(session, self.caller, origin_of(request))))

    @any_caller
    @open_to_end_users
    @route(
        "sendMessage", schemas.Accepted, schemas.FollowUp, headers=[_KEY, *_AIM], may_stream=True
    )
    def post(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """Send a follow-up. The answer has the token for the next one."""
        session = find_session(slug, sessionId, self.caller, "continue_any")
        # Before the body is read, since such a session has no token to send.
        refuse_task(session, "takes no follow-up")
        check_same_eval(request, session)
        body = read_message(schemas.FollowUp, request)
        project, when_busy = self.mount.working(), body.when_busy
        options = replace(
            self.message_options(body),
            when_busy=when_busy,
            answers=when_busy is None,
            answers_for_anyone=self.caller.can("continue_any"),
        )
        to = FollowUp(session, body.continuation_token)
        message = self.message(body, options)
        return self.in_steps(self.deliver(project, to, message, stream=body.stream))

    @any_caller
    @open_to_end_users
    @route("deleteSession", Ok)
    def delete(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """Erase a session with its events, its workspace and its subagents' sessions."""
        delete(self.caller, get_session(slug, sessionId))
        return reply(Ok())


class StopView(AgentView):
    @any_caller
    @open_to_end_users
    @route("stopSession", schemas.Stopped, schemas.Stop)
    def post(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """Interrupt the running and queued turns, and cancel the approvals that they asked for."""
        session, body = get_session(slug, sessionId), read_body(schemas.Stop, request.body)
        stopped = stop(self.caller, session, cancel_approvals=body.cancel_approvals)
        return reply(schemas.Stopped(stopped=stopped))


class ForkView(SendingView):
    @needs("chat")
    @open_to_end_users
    @route("forkSession", schemas.Accepted, schemas.Fork, headers=_AIM)
    def post(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """Start a new session with this one's history up to and including an event."""
        source = find_session(slug, sessionId, self.caller, "view_any")
        body = read_message(schemas.Fork, request)
        self.mount.working()
        options = MessageOptions(generation=self.mount.pinned)
        message = None
        if body.message or body.attachments:
            message = Message.from_caller(self.caller, body.message or "", options)
            message = message.with_files(body.attachments)
        sent = fork(self.caller, source, body.at_index, message, eval_of(request))
        return reply(self.accepted(sent))
