"""Routes that fire a schedule under `--dev`, and that keep a conversation's reminders."""

import asyncio
import time
import uuid
from dataclasses import asdict
from datetime import datetime

from django.http import HttpResponse
from django.urls import path
from pydantic import Field
from rest_framework.request import Request

from agentserve.access.permissions import any_caller
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.deployments.api import AgentView
from agentserve.sdk.context_parts.reminders import ReminderRequest
from agentserve.sdk.events import Wire
from agentserve.web.errors import Refusal
from agentserve.web.json import Body, read_body
from agentserve.web.origin import origin_of
from agentserve.web.pool import in_pool
from agentserve.web.pooled_handler import Later
from agentserve.web.routes import Ok, reply, route
from channels_app.models import Delivery
from channels_app.schedules import actions, reminders
from channels_app.schedules.models import Run
from channels_app.schedules.outcomes import RunOutcome, outcomes_of
from sessions.api.schemas import Instant, Words
from sessions.eval_header import HEADER, check_same_eval, eval_of
from sessions.ownership import find_session

_KEY = "Idempotency-Key"
_WAIT_SECONDS = 30


class Dispatched(Ok):
    schedule_id: str
    status: str
    reason: str | None = Field(description="Why its function or its turn failed, or it skipped.")
    session_id: str | None = Field(description="The first of `sessionIds`.")
    session_ids: list[str]
    playground_url: str | None


class NewReminder(Body):
    message: Words
    at: Instant | None = None
    after_seconds: float | None = None


class PendingReminder(Wire):
    id: str
    message: str
    at: datetime


class ReminderSet(Ok, PendingReminder):
    pass


class PendingReminders(Ok):
    reminders: list[PendingReminder]


class DispatchView(AgentView):
    @any_caller
    @route("dispatchSchedule", Dispatched)
    def post(self, request: Request, slug: str, id: str) -> HttpResponse:
        """Fire a schedule under `--dev`. It answers once its prompt is sent or its code ends."""
        if not get_config().dev:
            fix = "Start the server with --dev (dev=True in serve()), or use Run now in the admin."
            raise Refusal("not_found", f"This route is for development. {fix}")
        self.caller.require("chat")
        if eval_of(request):
            raise Refusal("invalid_request", f"{HEADER}: A schedule runs for real. Leave this out.")
        run, origin = actions.run_now(slug, id, self.caller.principal), origin_of(request)

        async def answer() -> HttpResponse:
            outcome = await _handled(run)
            ids = [session.id for session in outcome.sessions]
            dispatched = Dispatched(
                schedule_id=id,
                status=outcome.status,
                reason=outcome.reason or None,
                session_id=ids[0] if ids else None,
                session_ids=ids,
                playground_url=catalog.playground_url(slug, ids[0], origin) if ids else None,
            )
            return reply(dispatched)

        return Later(answer)


async def _handled(run: Run) -> RunOutcome:
    deadline = time.monotonic() + _WAIT_SECONDS
    unfinished = Delivery.objects.filter(uid=run.delivery_id, status__in=Delivery.OPEN)
    while await in_pool(unfinished.exists) and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.05)  # Another node may be the one that runs it.
    return (await in_pool(outcomes_of, [run]))[0]


class RemindersView(AgentView):
    @any_caller
    @route("listReminders", PendingReminders)
    def get(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """List the conversation's pending reminders, the soonest first."""
        session = find_session(slug, sessionId, self.caller, "view_any")
        pending = (asdict(reminders.shown(row)) for row in reminders.pending(slug, session.id))
        return reply(PendingReminders(reminders=[PendingReminder(**each) for each in pending]))

    @any_caller
    @route("createReminder", ReminderSet, NewReminder, headers=[_KEY])
    def post(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """Have a message wake the conversation, `at` a time or `afterSeconds` from now."""
        session = find_session(slug, sessionId, self.caller, "continue_any")
        check_same_eval(request, session)
        body = read_body(NewReminder, request.body)
        self.mount.working()
        key = request.META.get("HTTP_IDEMPOTENCY_KEY") or uuid.uuid4().hex
        try:
            asked = ReminderRequest.of(
                body.message, body.at, body.after_seconds, self.caller.principal, key
            )
        except ValueError as error:
            raise Refusal("invalid_request", str(error)) from None
        made = reminders.add(slug, session.id, asked, self.caller.principal)
        if made.message != asked.message or (body.at and made.at != asked.at):
            message = f"This {_KEY} was used with another body. Use a new key."
            raise Refusal("idempotency_conflict", message)
        return reply(ReminderSet(**asdict(made)))


class ReminderView(AgentView):
    @any_caller
    @route("cancelReminder", Ok)
    def delete(self, request: Request, slug: str, sessionId: str, id: str) -> HttpResponse:
        """Cancel a pending reminder."""
        session = find_session(slug, sessionId, self.caller, "continue_any")
        check_same_eval(request, session)
        found = reminders.pending(slug, session.id).filter(id=id)
        if not reminders.cancel(found, self.caller.principal):
            raise Refusal("not_found", f"No reminder {id[:100]!r} is pending in this conversation.")
        return reply(Ok())


urlpatterns = [
    path("v1/dev/schedules/<str:id>", DispatchView.as_view()),
    path("v1/session/<str:sessionId>/reminders", RemindersView.as_view()),
    path("v1/session/<str:sessionId>/reminders/<str:id>", ReminderView.as_view()),
]
