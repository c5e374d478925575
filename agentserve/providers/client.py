"""Asks a model for a reply, with retries and fallbacks."""

import asyncio
import json
import random
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from agentserve.providers.endpoint import Endpoint
from agentserve.providers.failures import MalformedReply, ProviderFailure
from agentserve.providers.files.file_support import ask_with_files
from agentserve.providers.keys import key_for, model_settings
from agentserve.providers.library.connections import Connections
from agentserve.providers.pricing.prices import Prices
from agentserve.providers.quirks import adapted, usual
from agentserve.providers.registry import exchange_for, locate
from agentserve.providers.types import (
    AssistantMessage,
    Discard,
    ModelError,
    Notice,
    OnPart,
    Quirks,
    Reply,
    Request,
    TextDelta,
    UserMessage,
)
from agentserve.providers.wire.exchange import Exchange
from agentserve.sdk.agent import Model
from agentserve.text.sanitize import clean

if TYPE_CHECKING:
    from agentserve.providers.streaming.http_client import HttpClient

_RETRIES = 4
_CORRECTIONS = 3
_FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 8
_LONGEST_WAIT = 120
# A prompt this short does not wait for the price list to load.
_FITS_ANY_LISTED = 4000


class ModelClient:
    """Talks to every provider. One client serves all the turns of one event loop."""

    def __init__(self) -> None:
        self._http: HttpClient | None = None
        self._prices = Prices()
        self._libraries = Connections()
        self._quirks: dict[tuple[str, ...], Quirks] = {}

    async def complete(
        self,
        model: Model,
        request: Request,
        env: Mapping[str, str],
        on_part: OnPart,
    ) -> Reply:
        """Stream a reply to `on_part` and return it whole, or raise `ModelError`.

        When the fallbacks fail too, the error has the code of the first model's failure, unless
        one of them could answer a shorter request. The first model's overflow is raised at once.
        A reply that did not finish is returned, with its `failure`, if no fallback does better.
        """
        retries = _retries(env)
        errors: list[ModelError] = []
        unfinished: Reply | None = None
        untried = list(model.with_fallbacks())
        while untried:
            candidate = untried.pop(0)
            if errors:
                on_part(Notice(f"{str(errors[-1]).rstrip('.')}. Trying {candidate.id} instead."))
            try:
                endpoint = await locate(candidate, env, lambda text: on_part(Notice(text)))
                ask = partial(self._priced, endpoint, env=env, retries=retries, on_part=on_part)
                reply = await ask_with_files(candidate, request, ask, on_part)
            except ModelError as error:
                # A traceback would tie this frame, and the prompt in it, into a reference cycle.
                errors.append(error.with_traceback(None))
                if errors[0].code == "context_overflow":
                    break
                continue
            reply = _with_cost_of(unfinished, reply)
            failure = reply.failure
            if failure is None or failure.code == "output_limit" or not untried:
                return reply
            unfinished = reply
            errors.append(failure)
            on_part(Discard())
        if unfinished:
            if unfinished.text:
                on_part(TextDelta(unfinished.text))
            return unfinished
        primary = next((error for error in errors if error.code == "context_overflow"), errors[0])
        raise ModelError(primary.code, "\n".join(map(str, errors)), primary.window)

    async def window(self, model: Model, env: Mapping[str, str], tokens: int) -> int | None:
        """Return the model's context window, if it is known and could matter at `tokens`."""
        try:
            if model.provider == "local":
                from agentserve.providers.local.sources import context_tokens

                return min(filter(None, [model.context_window, context_tokens()]))
            if model.context_window or tokens < _FITS_ANY_LISTED:
                return model.context_window
            key_for(model, env)
            rates = self._prices.rates(model, env)
        except ModelError:
            return None  # The request itself reports this, after trying the fallbacks.
        return (await asyncio.shield(rates)).window

    async def aclose(self) -> None:
        http, self._http, self._prices = self._http, None, Prices()
        libraries, self._libraries = self._libraries, Connections()
        await libraries.aclose()
        if http is not None:
            await http.aclose()

    async def _priced(
        self,
        endpoint: Endpoint,
        request: Request,
        env: Mapping[str, str],
        retries: int,
        on_part: OnPart,
    ) -> Reply:
        if endpoint.model.provider == "local":
            return replace(await self._local(endpoint, request, retries, on_part), cost_usd=0.0)
        rates = self._prices.rates(endpoint.model, env)  # Loads while the model writes.
        reply = await self._retried(endpoint, request, retries, on_part)
        return replace(reply, cost_usd=(await asyncio.shield(rates)).cost(reply.usage))

    async def _local(
        self, endpoint: Endpoint, request: Request, retries: int, on_part: OnPart
    ) -> Reply:
        if request.output_schema is None or not request.tools:
            return await self._retried(endpoint, request, retries, on_part)
        # Under an output schema llama.cpp cannot call a tool, and the model makes the facts up.
        free = await self._retried(endpoint, replace(request, output_schema=None), retries, on_part)
        if free.calls or free.failure:
            return free
        on_part(Discard())
        reply = await self._retried(endpoint, request, retries, on_part)
        held = reply.usage.input_tokens + reply.usage.output_tokens
        return replace(reply, usage=free.usage + reply.usage, context_tokens=held)

    async def _retried(
        self, endpoint: Endpoint, request: Request, retries: int, on_part: OnPart
    ) -> Reply:
        retried = corrected = 0
        history, model = request.messages, endpoint.model
        # A server may take one output schema and not another, or only without tools.
        output = json.dumps([request.output_schema, bool(request.tools)])
        server = (str(endpoint.url), model.id, output if request.output_schema else "")
        request = replace(request, quirks=self._quirks.get(server) or usual(model, request))
        while True:
            exchange, perform = await self._attempt(endpoint, request, on_part)
            if exchange.notice and not retried:
                on_part(Notice(exchange.notice))
            try:
                reply = await perform()
            except ProviderFailure as error:
                failure = error.with_traceback(None)  # As in `complete`.
            else:
                self._quirks[server] = request.quirks
                return reply
            if exchange.text.pieces or exchange.reasoning.pieces:
                on_part(Discard())
            message = clean(f"{endpoint.model.id}: {endpoint.explain(failure)}")
            if isinstance(failure, MalformedReply):
                if (corrected := corrected + 1) > _CORRECTIONS:
                    raise ModelError(failure.code, message)
                request = _with_correction(request, len(history), endpoint, failure)
                on_part(Notice(f"{message.rstrip('.')}. Asking the model to try again."))
                continue
            if quirks := adapted(model, request, failure):
                request = replace(request, quirks=quirks)
                on_part(Notice(f"{message.rstrip('.')}. Asking again in another form."))
                continue
            # Reasoning can be tied to an account, so a new key would else end the session for good.
            if failure.blames_reasoning and (plain := _without_native(request)) != request:
                request = plain
                on_part(Notice(f"{message.rstrip('.')}. Trying again without earlier reasoning."))
                continue
            wait = _backoff(retried) if failure.wait is None else failure.wait
            if failure.retryable and wait > _LONGEST_WAIT:
                message = f"{message.rstrip('.')}. It asks for a wait of {wait:.0f} s."
            if not failure.retryable or retried >= retries or wait > _LONGEST_WAIT:
                raise ModelError(failure.code, message, failure.window)
            retried += 1
            on_part(Notice(f"{message.rstrip('.')}. Retry {retried} of {retries} in {wait:.1f} s."))
            await asyncio.sleep(wait)
            if endpoint.model.provider == "local":  # After a crash it is back on another port.
                endpoint = await locate(endpoint.model, {}, lambda text: on_part(Notice(text)))

    async def _attempt(
        self, endpoint: Endpoint, request: Request, on_part: OnPart
    ) -> tuple[Exchange, Callable[[], Awaitable[Reply]]]:
        # Slow to import, and a server can start without them.
        from agentserve.providers.streaming import http_client, transport

        if wire := exchange_for(endpoint.model):
            self._http = http = self._http or http_client.HttpClient()
            exchange = wire(endpoint.model, request, on_part)
            return exchange, partial(transport.perform, http, endpoint, exchange)
        through_library = await self._libraries.exchange(endpoint, request, on_part)
        return through_library, through_library.perform


def _with_cost_of(earlier: Reply | None, reply: Reply) -> Reply:
    """Add the cost of a refused attempt to that of the fallback's reply."""
    if earlier is None or not (earlier.usage.input_tokens or earlier.usage.output_tokens):
        return reply
    first, second = earlier.cost_usd, reply.cost_usd
    held = reply.context_tokens or reply.usage.input_tokens + reply.usage.output_tokens
    cost = None if first is None or second is None else first + second
    return replace(reply, usage=earlier.usage + reply.usage, cost_usd=cost, context_tokens=held)


def _with_correction(
    request: Request, kept: int, endpoint: Endpoint, failure: ProviderFailure
) -> Request:
    """Tell the model what was wrong. Signed thinking allows no message that is not stored."""
    if endpoint.model.wire == "anthropic":
        return request
    note = f"Your last reply could not be read, and nothing ran. {endpoint.explain(failure)}"
    return replace(request, messages=[*request.messages[:kept], UserMessage(clean(note))])


def _retries(env: Mapping[str, str]) -> int:
    value = model_settings(env).get("AGENTSERVE_MODEL_RETRIES", "").strip()
    if value and not value.isdecimal():
        message = f"AGENTSERVE_MODEL_RETRIES must be a whole number, 0 or more, not {value!r}."
        raise ModelError("model_error", message)
    return int(value) if value else _RETRIES


def _backoff(retried: int) -> float:
    """Double the wait each time, with jitter so that turns do not all retry at once."""
    return min(_FIRST_WAIT * (1 << min(retried, 16)), _LONGEST_BACKOFF) * random.uniform(0.75, 1)


def _without_native(request: Request) -> Request:
    messages = [
        replace(message, native=None) if isinstance(message, AssistantMessage) else message
        for message in request.messages
    ]
    return request if messages == list(request.messages) else replace(request, messages=messages)
