"""Counts what a turn's model calls cost. Under a limit, each call first reserves its share."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace

from agentserve.providers import keys, types
from agentserve.providers.client import ModelClient
from agentserve.providers.context_window.sizes import message_size
from agentserve.providers.pricing import prices
from agentserve.providers.pricing.estimates import Estimate, estimated_usage, request_size
from agentserve.providers.request_memo import MemoizedMessages
from agentserve.providers.types import ModelError, Reply, Request
from agentserve.sdk.agent import Model
from agentserve.sdk.events import ActionResult, Usage
from sessions.log import spend
from sessions.log.spend import Charge
from sessions.log.transaction import Log, LostClaim, Transaction
from sessions.turns.journal import Journal
from sessions.turns.spending import budgets
from sessions.turns.spending.budgets import Coverage, OverBudget
from sessions.turns.spending.reservations import Forecast, Reservation, forecasts


class MeteredClient(ModelClient):
    """Serves one run of one turn. A charge is stored with the turn's next commit."""

    def __init__(self, journal: Journal, models: ModelClient) -> None:
        self._journal, self._models = journal, models
        self._coverage: Coverage | None = None
        self._forecast: Forecast | None = None
        self._shortened = False
        self.reserved_early: Reservation | None = None  # For a call that is yet to come.

    async def window(self, model: Model, env: Mapping[str, str], tokens: int) -> int | None:
        return await self._models.window(model, env, tokens)

    async def complete(
        self, model: Model, request: Request, env: Mapping[str, str], on_part: types.OnPart
    ) -> Reply:
        """Also raises `OverBudget`."""
        claim, unsaved = self._journal.claim, self._journal.unsaved_charges
        coverage = self._coverage = self._coverage or await budgets.coverage_of(claim)
        charge, is_limited = coverage.new_charge(model.id), coverage.is_limited
        sent = 0
        if is_limited:
            estimates = await _estimates(model, request, env)
            if isinstance(request.messages, MemoizedMessages):
                forecast = Forecast(estimates, request.messages.size)
                self._forecast = forecasts[claim.project] = forecast
            sent = estimates[0].sent
            charge, model = await self._reserve(Reservation(charge, coverage, estimates))
        streamed, is_answering, began = 0, True, time.monotonic()

        def watch(part: types.Part) -> asyncio.Future[None] | None:
            nonlocal streamed, is_answering
            # A notice announces a wait, such as that before a retry.
            is_answering = not isinstance(part, types.Notice)
            if isinstance(part, types.TextDelta | types.ReasoningDelta):
                streamed += len(part.text.encode(errors="replace"))
            return on_part(part)

        def estimated(received: int, least_tokens: int = 0) -> Charge:
            usage = estimated_usage(sent or request_size(request), received)
            if usage.output_tokens < least_tokens:
                usage = Usage(input_tokens=usage.input_tokens, output_tokens=least_tokens)
            return _with_usage(charge, usage, prices.rates(model, env).cost(usage))

        def cut_off(least_tokens: int = 0) -> Charge:
            return replace(estimated(streamed, least_tokens), cut_off=True)

        try:
            reply = await self._models.complete(model, request, env, watch)
        except ModelError:
            if is_limited:
                unsaved.append(cut_off() if streamed else charge)
            elif streamed:
                unsaved.append(await asyncio.to_thread(cut_off))
            raise
        except asyncio.CancelledError:
            # The provider bills a reply that was stopped, and never says for how much.
            if is_limited:  # At a time limit, this is stored in the commit that ends the claim.
                # Hidden reasoning and tool calls do not stream, and must still use up a budget.
                least = estimates[0].tokens_in(time.monotonic() - began) if coverage.caps else 0
                unsaved.append(cut_off(least) if streamed or is_answering else charge)
            elif streamed or is_answering:
                loop = asyncio.get_running_loop()
                loop.run_in_executor(None, lambda: spend.store_unclaimed([cut_off()]))
            raise
        charge = replace(charge, model=reply.model)
        if reply.cost_usd is None and is_limited:  # A server that reports no usage is not free.
            unsaved.append(estimated(message_size(types.AssistantMessage(reply.text, reply.calls))))
        else:
            unsaved.append(_with_usage(charge, reply.usage, reply.cost_usd))
        return reply

    def failure_of(self, reply: Reply) -> ModelError | None:
        if self._shortened and reply.finish_reason == "length":
            message = "The reply was cut off where it would have passed usd_per_session."
            return ModelError(OverBudget.code, message)
        return reply.failure

    def size_after(self, result: ActionResult) -> int | None:
        """The size of the history that the model is sent right after this result, if it will be."""
        history, turn = self._journal.history, self._journal.turn
        is_last = list(turn.calls) == [result.call_id]
        goes_on = is_last and turn.steps < self._journal.claim.project.agent.limits.steps
        if self._forecast and goes_on and not (result.files or history.had_files):
            return history.size_after(result)
        return None

    def reserve_early(self, tx: Transaction, history_size: int) -> None:
        if self._forecast and self._coverage:
            self.reserved_early = self._forecast.reserve(tx, self._coverage, history_size)

    async def _reserve(self, wanted: Reservation) -> tuple[Charge, Model]:
        """Wait until the limits have room for the call. Return its charge and the model to call."""
        early = self.reserved_early
        if early and early.is_stored and wanted.most <= early.most:
            self.reserved_early = None
            return early.charge, _with_fallbacks([each.model for each in wanted.estimates])

        def reserve(tx: Transaction, log: Log) -> list[Model | None] | OverBudget | float:
            if early and early.is_stored:
                spend.release(tx, early.charge)
            return wanted.make(tx)

        while True:
            try:
                outcome = await self._journal.commit(reserve)
            except (asyncio.CancelledError, LostClaim):
                if wanted.is_stored:  # Nothing was sent, and other calls wait for the reservation.
                    self._journal.unsaved_charges.append(wanted.charge)
                raise
            early = self.reserved_early = None
            if not isinstance(outcome, float):
                break
            await asyncio.sleep(outcome)  # The other calls may be on any node.
        if isinstance(outcome, OverBudget):
            raise outcome
        self._shortened = outcome[0] != wanted.estimates[0].model
        return wanted.charge, _with_fallbacks(outcome)


def _with_fallbacks(models: list[Model | None]) -> Model:
    first, *fallback = filter(None, models)
    return first.model_copy(update={"fallback": fallback})


async def _estimates(model: Model, request: Request, env: Mapping[str, str]) -> list[Estimate]:
    """Loading checks the prices too, but not a peer's."""
    sent, found = request_size(request), []
    for each in model.with_fallbacks():
        if not (rates := await prices.look_up(each, env)).known:
            raise OverBudget(f"{prices.why_unlimited('A money limit', each.id)}.")
        url = keys.base_url(each, env) if each.provider == "chat" else ""
        found.append(Estimate(each.model_copy(update={"fallback": []}), url, rates, sent))
    return found


def _with_usage(charge: Charge, usage: Usage, usd: float | None) -> Charge:
    tokens_in, tokens_out = usage.input_tokens, usage.output_tokens
    return replace(charge, input_tokens=tokens_in, output_tokens=tokens_out, usd=usd)
