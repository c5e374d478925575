"""Runs a delivery's handler, of whichever kind, and returns the outcome."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from django.http import HttpResponse

from agentserve import logs
from agentserve.access.callers import Caller
from agentserve.harness.calls.execution import Raised, TimedOut, supervise
from agentserve.harness.calls.threads import AuthorCall
from agentserve.sdk.channels.exceptions import GiveUp, RetryLater, Skip
from agentserve.sdk.channels.requests import Request
from agentserve.sdk.channels.route_input import UnfitRequest
from agentserve.sdk.events import Event
from agentserve.sdk.principals import user_of
from agentserve.sdk.users import User
from agentserve.text.json_size import JsonTooLarge
from agentserve.web.errors import Refusal, as_refusal
from agentserve.web.json import unfit
from agentserve.web.pool import in_pool
from channels_app.deliveries import handler_names, outcomes, stored_requests
from channels_app.deliveries.attempt import DeliveryAttempt
from channels_app.deliveries.driver import Driver
from channels_app.deliveries.outcomes import DeliveryOutcome, Status
from channels_app.models import Delivery
from channels_app.requests import route_arguments
from sessions.log.records import read_records
from sessions.models import Session, Turn


@dataclass
class HandlerRun:
    """`request` and `caller` are given while the sender waits for the answer."""

    driver: Driver
    row: Delivery
    request: Request | None = None
    caller: Caller | None = None
    attempt: DeliveryAttempt | None = None
    response: HttpResponse | None = None
    unread: bool = False
    """The request did not fit its route, so no code of the author's has run."""

    async def to_end(self) -> DeliveryOutcome:
        row, seconds = self.row, self.driver.timeout(self.row.handler or handler_names.OWN)
        logs.bind(agent=row.agent, deliveryId=row.uid)
        if row.session_id:  # A line is erased with its user, who is known by the session.
            logs.bind(sessionId=row.session_id)
        try:
            ending: DeliveryOutcome = await self._by_kind(seconds)
        except TimedOut as timeout:
            timeout.state = (self.attempt and self.attempt.left_behind) or timeout.state
            ending = outcomes.timed_out(timeout, seconds)
        except Exception as error:
            ending = outcomes.outcome_of_error(error.error if isinstance(error, Raised) else error)
        ending = self._for_sender(ending) if self.request else ending
        ending = ending.for_attempt(row.attempts)
        ending.log(row)
        return ending

    async def _by_kind(self, seconds: float) -> DeliveryOutcome:
        row, driver = self.row, self.driver
        if row.kind == Delivery.Kind.REQUEST:
            return await self._route(seconds)
        payload, session, state, event, sent_by = await in_pool(_read, row)
        self.attempt = DeliveryAttempt(driver, row, session, state, self.caller, *sent_by)
        ctx = self.attempt.context(payload)
        if event:
            call = AuthorCall(_listener(driver, row), ctx, event)
        elif row.kind == Delivery.Kind.DEFERRED:
            call = AuthorCall(driver.deferred(row.handler), ctx, **payload["arguments"])
        else:
            call = AuthorCall(driver.handle, ctx)
        await supervise(call, seconds)
        return DeliveryOutcome()

    async def _route(self, seconds: float) -> DeliveryOutcome:
        driver = self.driver
        request = self.request or await in_pool(_stored_request, self.row)
        route, params = route_arguments.match(driver.channel, request.method, request.path)
        request = replace(request, params=params, secrets=driver.secrets)
        if route.function is None:
            raise GiveUp("The channel no longer has a function for this route.")
        try:
            given = await in_pool(route_arguments.read, route, request)
        except Refusal as refusal:
            raise self._unread(refusal) from None
        self.attempt = DeliveryAttempt(driver, self.row, caller=self.caller)
        ctx = self.attempt.context(request=request) if route.takes_context else None
        try:
            value = await supervise(AuthorCall(route.function, ctx, given), seconds)
        except Raised as raised:
            if isinstance(error := raised.error, UnfitRequest):
                raise self._unread(unfit(error.problems, str(error))) from None
            if isinstance(error, JsonTooLarge):
                raise Refusal("too_large", str(error)) from None
            raise
        if value is None:
            return DeliveryOutcome()
        try:
            self.response = await in_pool(stored_requests.to_http, value)
        except (TypeError, ValueError) as error:
            raise GiveUp(f"The route did run, but its result cannot be sent. {error}") from None
        if (status := self.response.status_code) < 400:
            return DeliveryOutcome()
        return DeliveryOutcome(
            Status.SKIPPED if status < 500 else Status.FAILED, f"It answered {status}."
        )

    def _unread(self, refusal: Refusal) -> Skip:
        self.unread, self.response = True, refusal.response()
        return Skip(str(refusal))

    def _for_sender(self, ending: DeliveryOutcome) -> DeliveryOutcome:
        """A sender who is told of a failure may try again, so the server does not."""
        row, error = self.row, ending.error
        kept = row.pk is not None and isinstance(error, RetryLater)
        if self.response or kept or ending.status in (Status.DONE, Status.SKIPPED):
            return ending
        if isinstance(error, Refusal):
            self.response = as_refusal(error).response()
        else:
            # The cause may tell too much to whoever can reach a webhook.
            where = f"Delivery {row.uid} in the admin" if row.pk else "The server's log"
            cause = ending.reason if row.eval else f"{where} has the cause."
            self.response = Refusal("internal_error", f"The route failed. {cause}").response()
            self.response._has_been_logged = True  # type: ignore[attr-defined]
        return replace(ending, status=Status.FAILED)


def event_of(row: Delivery) -> Event:
    index = json.loads(row.payload)["index"]
    for record in read_records(row.session_id or "", index, index + 1, private=False):
        if data := record.parse():
            return Event(index, record.session_id, record.turn_id or None, record.at, data)
    raise Skip("Its event has been erased, or is of a type that this release does not know.")


def _read(
    row: Delivery,
) -> tuple[Any, Session | None, dict[str, Any], Event | None, tuple[str, User | None]]:
    payload = json.loads(row.payload)
    session = Session.objects.filter(id=row.session_id).first() if row.session_id else None
    if row.session_id and session is None:
        raise Skip("Its session has been erased.")
    if row.kind == Delivery.Kind.DEFERRED:
        user = User(**payload["user"]) if "user" in payload else None
        return payload, session, payload["state"], None, ("", user)
    if session is None or row.kind == Delivery.Kind.NOTIFICATION:
        return payload, session, {}, None, ("", None)
    event = event_of(row)
    # A later message may have changed the session's state, and the answer is to this one.
    then = Turn.objects.filter(uid=event.turn_id or "")
    sent = then.values_list("channel_state", "sender", "user")
    state, sender, details = next(iter(sent), (session.channel_state, "", ""))
    return None, session, json.loads(state or "{}"), event, (sender, user_of(sender, details))


def _stored_request(row: Delivery) -> Request:
    return stored_requests.unpack_request(json.loads(row.payload))


def _listener(driver: Driver, row: Delivery) -> Callable[..., Any]:
    if row.kind == Delivery.Kind.HOOK:
        return driver.project.hooks[row.channel].function
    if row.handler == handler_names.OWN and row.name in driver.channel.driver_events:
        return driver.on_event
    found = handler_names.named_handlers(driver.channel).get(row.handler)
    if found and row.name in found.types:
        return found.function
    raise GiveUp(f"The channel no longer has the handler {row.handler} for {row.name}.")
