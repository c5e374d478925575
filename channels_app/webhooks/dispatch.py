"""Stores an authenticated webhook request in the inbox, runs its route, and answers."""

import asyncio
from dataclasses import dataclass
from typing import Any

from django.http import HttpResponse, JsonResponse

from agentserve import logs
from agentserve.access.callers import Caller
from agentserve.harness.calls.execution import Raised, TimedOut, supervise
from agentserve.harness.calls.threads import AuthorCall
from agentserve.host.errors import HostError
from agentserve.masking.maskers import mask
from agentserve.sdk.channels.requests import Request
from agentserve.sdk.channels.routes import Route
from agentserve.text.error_hints import summarise
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from channels_app.deliveries import inbox, rows, stored_requests
from channels_app.deliveries.dispatcher import dispatcher, record
from channels_app.deliveries.driver import Driver
from channels_app.deliveries.execution import HandlerRun
from channels_app.deliveries.outcomes import DeliveryOutcome, Status
from channels_app.models import Delivery, Reach
from sessions.ids import new_id
from sessions.log.writer import writer

_READING = ("GET", "HEAD", "OPTIONS")
_ID_SECONDS = 30
# How long a repeat waits for the answer of a first that is still running.
_LOOKS, _POLL_SECONDS = 50, 0.1


@dataclass
class WebhookRequest:
    driver: Driver
    request: Request
    principal: str
    caller: Caller | None
    eval: str
    trial: str

    async def answer(self, route: Route) -> HttpResponse:
        logs.bind(agent=self.driver.project.slug)
        if route.function is None:
            return await self._hand_to_driver()
        request = self.request
        if self.eval or request.method in _READING:
            return await self._run(self._row(route, None))
        # Before any other code reads the request, these are the names that its auth has read.
        secret = [set(getattr(part, "asked", ())) for part in (request.headers, request.query)]
        given = await self._delivery_id()
        row = await in_pool(
            lambda: self._row(route, stored_requests.pack_request(request, *secret))
        )
        # One caller's ids, and one route's, must not answer for another's.
        scope = f"{request.method} {request.path} by {self.principal}"
        row.external_id = given and rows.fit(f"{given} ({scope})")
        row.status, row.attempts = Status.RUNNING, 1
        row.node, row.claim = dispatcher.node, new_id("claim")
        # A sender that hangs up must not stop the work halfway.
        return await asyncio.shield(dispatcher.hold(row.claim, self._store_and_run(row)))

    def _row(self, route: Route, payload: Any) -> Delivery:
        return rows.new_row(
            Delivery.Kind.REQUEST,
            self.driver.project.slug,
            self.driver.channel_id,
            payload,
            name=f"{route.method} {route.path}",
            handler=getattr(route.function, "__name__", "")[:200],
            summary=self.request.path if route.pattern.groups else "",
            principal=self.principal,
            eval=self.eval,
            trial=self.trial,
        )

    async def _delivery_id(self) -> str:
        source = self.driver.channel.delivery_id
        if isinstance(source, str):
            return self.request.headers.get(source, "").strip()
        try:
            found = await supervise(AuthorCall(source, self.request), _ID_SECONDS)
        except (Raised, TimedOut) as error:
            if isinstance(getattr(error, "error", None), HostError):
                raise Refusal("unavailable", "The channel's delivery_id did not answer.") from None
            cause = mask(summarise(getattr(error, "error", error)))[:200]
            raise Refusal("invalid_request", f"The request has no delivery id: {cause}") from None
        return "" if found is None else str(found)

    async def _store_and_run(self, row: Delivery) -> HttpResponse:
        stored = await writer.arun(lambda tx: inbox.put(row))
        if stored.duplicate:
            return await self._repeat(stored.id, row)
        if stored.id != row.uid:
            row = await in_pool(Delivery.objects.get, uid=stored.id)
        return await self._run(row)

    async def _run(self, row: Delivery) -> HttpResponse:
        run = HandlerRun(self.driver, row, self.request, self.caller)
        ending = await run.to_end()
        if row.pk is not None:
            await record(row, ending, run)
        sessions = run.attempt.session_ids if run.attempt else []
        return _answer(row.uid if row.pk else None, ending, sessions, run.response)

    async def _repeat(self, uid: str, repeat: Delivery) -> HttpResponse:
        found = Delivery.objects.filter(uid=uid)
        for _ in range(_LOOKS):
            if not await in_pool(found.filter(status=Status.RUNNING).exists):
                break
            await asyncio.sleep(_POLL_SECONDS)
        first = await in_pool(found.first)
        if first is None or (first.status == Status.FAILED and not first.answer):
            raise Refusal("unavailable", "An earlier copy of this has just failed. Send it again.")
        keyed = str(self.driver.channel.delivery_id).lower() == "idempotency-key"
        if keyed and not await in_pool(stored_requests.same_content, first.payload, repeat.payload):
            message = "This Idempotency-Key was used with another body. Use a new key."
            raise Refusal("idempotency_conflict", message)
        reached = Reach.objects.filter(delivery=first).order_by("id")
        sessions = await in_pool(lambda: [*dict.fromkeys(each.session_id for each in reached)])
        response = stored_requests.unpack_answer(first.answer) if first.answer else None
        return _answer(
            uid, DeliveryOutcome(Status(first.status), first.reason), sessions, response, True
        )

    async def _hand_to_driver(self) -> HttpResponse:
        driver = self.driver
        incoming = await driver.accept(self.request)
        if not self.eval:
            stored = await driver.receive(incoming)
            ending = DeliveryOutcome(Status(stored.status), stored.reason or incoming.skip)
            return _answer(stored.id, ending, [], None, stored.duplicate)
        if incoming.skip:
            return _answer(None, DeliveryOutcome(Status.SKIPPED, incoming.skip), [], None)
        row = await in_pool(inbox.row_of, driver.project.slug, driver.channel_id, incoming)
        row.eval, row.trial = self.eval, self.trial
        return await self._run(row)


def _answer(
    uid: str | None,
    ending: DeliveryOutcome,
    sessions: list[str],
    response: HttpResponse | None,
    duplicate: bool = False,
) -> HttpResponse:
    """The headers say what the body of an author's own answer cannot."""
    if response is None:
        body = {"ok": True, "deliveryId": uid, "duplicate": duplicate, "status": ending.status}
        if ending.status == Status.SKIPPED and ending.reason:
            body["reason"] = rows.stored_text(ending.reason)
        response = JsonResponse(body | {"sessionIds": sessions}, status=202)
    if uid:
        response["X-Agent-Delivery"] = uid
    if sessions:
        response["X-Agent-Sessions"] = ",".join(sessions[:100])
    return response
