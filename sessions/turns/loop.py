"""The agent loop: fold the log, call the model, run the tools, repeat.

Starting, going on after an approval and going on after a crash are the same code, because each
step is chosen from the log alone.
"""

import asyncio
import logging
import time
from dataclasses import replace
from typing import Any

from agentserve import node_health
from agentserve.harness.caller_schema import CallerSchema
from agentserve.host.errors import HostError
from agentserve.masking.maskers import mask
from agentserve.providers.files.withheld_files import files_in
from agentserve.providers.types import ModelError, Reply, Withheld
from agentserve.sdk import events
from agentserve.sdk.validation.output import CheckedAnswer
from sessions.history.prompts import PromptVersion, prompt_for, stored_prompt
from sessions.lifecycle import turn_end
from sessions.log import spend
from sessions.log.transaction import Draft, Log, Transaction, WithPrivate
from sessions.turns.calls.tool_calls import ToolCalls
from sessions.turns.compaction import Compactor
from sessions.turns.files.read_tool import READ_ATTACHMENT
from sessions.turns.files.reading import read_new_files
from sessions.turns.files.requests import reports, with_content
from sessions.turns.files.turn_files import write_message_files
from sessions.turns.journal import Journal, retry_on_outage
from sessions.turns.live_reply import LiveReply
from sessions.turns.services import Services
from sessions.turns.spending.budgets import OverBudget
from sessions.turns.spending.metered_client import MeteredClient

_MOST_CRASHES = 10
_OUTPUT_ATTEMPTS = 3

logger = logging.getLogger("agentserve.turns")


class TurnFailure(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def _failed(code: str, message: str, partial_text: str = "") -> events.TurnFailed:
    logger.warning("The turn failed with %s: %s", code, message)
    return events.TurnFailed(code=code, message=mask(message), partial_text=partial_text)


class Loop:
    prompt: PromptVersion

    def __init__(self, journal: Journal, services: Services) -> None:
        self.journal = journal
        self.services = services
        self.project = journal.claim.project
        self.models = MeteredClient(journal, services.models_for(self.project, journal.claim.log))
        # Whether a shutdown should wait for the present step. A model call is cheaper to redo.
        self.worth_finishing = False
        self._unanswered: PromptVersion | None = None

    async def run(self) -> None:
        """Run until the turn ends or parks, or the server stops."""
        await self.journal.open()
        seconds = self.project.agent.limits.seconds
        try:
            async with asyncio.timeout(seconds - self.journal.turn.run_seconds):
                with self.project.holding_host():
                    await self._write_files()
                    self.project = await self.services.prepare_turn(self.journal, self.services)
                    await self._steps()
        except TimeoutError:
            await self.fail("time_limit", f"The turn ran past its limit of {seconds:g} seconds.")
        except (TurnFailure, ModelError, OverBudget) as failure:
            await self.fail(failure.code, str(failure))
        finally:
            spend.store_unclaimed(self.journal.unsaved_charges)

    async def fail(self, code: str, message: str) -> None:
        failure, turn_id = _failed(code, message), self.journal.claim.turn_id
        prompt = self._unanswered

        def record(tx: Transaction, log: Log) -> None:
            if prompt:
                prompt.store(tx)
            turn_end.fail_turn(tx, log, turn_id, failure, prompt.digest if prompt else "")

        await self.journal.commit(record)

    async def _write_files(self) -> None:
        if self.journal.claim.has_files and (refusal := await write_message_files(self.journal)):
            raise TurnFailure("files_failed", str(refusal))

    async def _steps(self) -> None:
        self.project = await self.services.add_mcp_tools(self.project)
        if self.journal.claim.user is None:
            self.project = self.project.for_a_service
        turn = self.journal.turn
        if turn.without_tools:
            self.project = replace(self.project, tools={})
        if turn.output_schema is not None:
            self.project = replace(self.project, output=CallerSchema(turn.output_schema))
        calls = ToolCalls(self.journal, self.services, self.project, self.models)
        compactor = Compactor(self.journal, self.models, self.project)
        await self._choose_prompt()
        if turn.crashes > _MOST_CRASHES:
            raise TurnFailure("crash_loop", f"The server died {turn.crashes} times in this step.")
        if turn.open_message:
            await self.journal.write(events.MessageDiscarded(message_id=turn.open_message))
        while not (turn.ended or node_health.stopping.is_set()):
            self.worth_finishing = bool(turn.calls)
            if self.journal.history.has_more_to_read and not turn.without_tools:
                self._offer_read_tool(calls)
            if not turn.calls:
                self._check_limits()
                if self.journal.history.unread_files:
                    await read_new_files(self.journal, self.project.model)
                elif not await compactor.compact_if_needed(self.prompt):
                    await self._ask_model(compactor, calls)
            elif not await calls.advance():
                return

    async def _choose_prompt(self) -> None:
        """Reasoning is signed with its prompt, so a turn that holds any keeps that to its end."""
        self.prompt = prompt_for(self.project, self.journal.claim.log.as_of)
        signed = self.journal.history.signed_prompt
        if signed and signed != self.prompt.digest:
            self.prompt = await retry_on_outage(stored_prompt, signed)

    def _offer_read_tool(self, calls: ToolCalls) -> None:
        """Only a conversation that needs the tool has it, so no other prompt grows."""
        if (name := READ_ATTACHMENT.name) not in self.project.tools:
            tools = self.project.tools | {name: READ_ATTACHMENT}
            self.project = calls.project = replace(self.project, tools=tools)
        if all(tool.name != name for tool in self.prompt.request.tools):
            self.prompt = prompt_for(self.project, self.journal.claim.log.as_of)

    def _check_limits(self) -> None:
        limits = self.project.agent.limits
        if len(misfits := self.journal.turn.misfits) >= _OUTPUT_ATTEMPTS:
            raise TurnFailure("invalid_output", f"After {len(misfits)} attempts: {misfits[-1]}")
        if self.journal.turn.steps >= limits.steps:
            raise TurnFailure("step_limit", f"The turn reached its limit of {limits.steps} steps.")

    async def _ask_model(self, compactor: Compactor, calls: ToolCalls) -> None:
        history = self.journal.history
        live, began = LiveReply(self.journal), time.monotonic()
        self._unanswered = self.prompt
        try:
            reply, lost = await self._complete(live)
        except ModelError as error:
            if error.code != "context_overflow":
                raise
            await live.close()
            await compactor.recover(self.prompt, error)
            self._unanswered = None
            return
        finally:
            live.stop()
        self.worth_finishing, self._unanswered = True, None
        drafts = await live.rest()
        if lost or reply.withheld:
            reply = replace(reply, withheld=[*lost, *reply.withheld])
            drafts += reports(history.recent, reply.withheld)
        completed = events.MessageCompleted(
            message_id=live.message_id,
            text=reply.text,
            finish_reason=reply.finish_reason,
            usage=reply.usage,
            model=reply.model,
            cost_usd=reply.cost_usd,
            duration_ms=round((time.monotonic() - began) * 1000),
        )
        await self._record(reply, completed, drafts, calls)

    async def _complete(self, live: LiveReply) -> tuple[Reply, list[Withheld]]:
        """The files' content is let go as soon as the reply has come, before any tool runs."""
        history, model, env = self.journal.history, self.project.model, self.project.env
        request = self.prompt.with_history(history)
        if not history.had_files:
            request = replace(request, messages=history.memoized())
            return await self.models.complete(model, request, env, live.add), []
        async with self.services.file_memory.holding(
            sum(f.size for f in files_in(request.messages))
        ):
            request, lost = await with_content(request)
            return await self.models.complete(model, request, env, live.add), lost

    async def _check_answer(self, text: str) -> CheckedAnswer:
        output = self.project.output
        try:
            return await output.check(text) if output else CheckedAnswer(text)
        except HostError as error:
            raise TurnFailure("invalid_output", f"The answer was not checked. {error}") from None

    async def _record(
        self,
        reply: Reply,
        completed: events.MessageCompleted,
        drafts: list[Draft],
        calls: ToolCalls,
    ) -> None:
        """Store a reply together with what follows from it: its calls' start, or the turn's end."""
        private: dict[str, Any] = {"prompt": self.prompt.digest}
        if reply.context_tokens:
            private["tokens"] = reply.context_tokens
        if reply.withheld:
            private["withheld"] = {each.file_id: each.fault for each in reply.withheld}
        drafts.append(WithPrivate(completed, private))
        failure, answer = None, None
        if error := self.models.failure_of(reply):
            failure = _failed(error.code, str(error), reply.text)
        elif reply.calls:
            requested = events.ActionsRequested(actions=list(reply.calls))
            drafts.append(WithPrivate(requested, {"native": reply.native}))
        elif not (reply.text.strip() or self.journal.turn.steps or self.project.output):
            # After tool calls, some models have nothing to add. Before any, it is no answer.
            failure = _failed("model_error", f"{reply.model} replied with no text and no call.")
        else:
            answer = await self._check_answer(reply.text)
            private |= {"native": reply.native, "correction": answer.misfit}
        turn_id = self.journal.claim.turn_id
        cited = await calls.citations.of_answer(answer.result, answer.output) if answer else []
        step = await calls.first_step(() if failure else reply.calls)

        def record(tx: Transaction, log: Log) -> None:
            self.prompt.store(tx)
            log.append(turn_id, *drafts)
            if failure:
                turn_end.fail_turn(tx, log, turn_id, failure)
            elif answer is None:
                calls.begin(step, tx, log)
            elif not answer.misfit:
                state = replace(self.journal.turn)
                state.count(completed)
                turn_end.complete(tx, log, turn_id, state, answer.result, answer.output, cited)

        await self.journal.commit(record)
        await calls.run(step)
