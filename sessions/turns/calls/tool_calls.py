"""Takes the tool calls of one step to their results: reads side by side, writes in order."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from agentserve import Context, Tool, node_health
from agentserve.config import get_config
from agentserve.harness.calls.checked import check_call, is_quick_to_check
from agentserve.harness.calls.execution import check_times
from agentserve.harness.calls.policy import is_gated
from agentserve.harness.calls.results import fit
from agentserve.harness.tools.ask import ASK
from agentserve.harness.tools.peer import PeerTool
from agentserve.harness.tools.shell import Script, Shell
from agentserve.harness.tools.task import TaskTool
from agentserve.host.errors import HostError
from agentserve.loader import Project
from agentserve.masking.maskers import mask
from agentserve.sdk.events import (
    Action,
    ActionProgress,
    ActionResult,
    ApprovalRequested,
    QuestionRequested,
    SessionWaiting,
)
from agentserve.sdk.tools.decorator import InvalidInput
from sessions.history.deferred_calls import is_deferred
from sessions.history.turn_state import Ask, OpenCall
from sessions.lifecycle import approvals, call_results, workspace_waits
from sessions.log.transaction import Log, LostClaim, Transaction, WithPrivate
from sessions.turns.calls import client_calls, deferred_calls, peers
from sessions.turns.calls.approval_requests import request_for
from sessions.turns.calls.citations import Citations
from sessions.turns.calls.tool_steps import RunCall, ToolStep, WaitingCall, start_step
from sessions.turns.files import result_files
from sessions.turns.files.turn_files import copy_attachments
from sessions.turns.journal import Journal
from sessions.turns.services import Services, session_info
from sessions.turns.spending.metered_client import MeteredClient
from sessions.workspaces.folders import workspace_of

MAX_CHILDREN_AT_ONCE = 16
# How long a reply's commit waits for a busy host to check the inputs of its calls.
_FIRST_STEP_SECONDS = 0.25


class ToolCalls:
    def __init__(
        self, journal: Journal, services: Services, project: Project, models: MeteredClient
    ) -> None:
        self.journal = journal
        self.models = models
        self.services = services
        self.project = project
        self.session = journal.claim.log
        self.citations = Citations(self.session.id, project)

    async def advance(self) -> bool:
        """Settle the next write, or the next reads. Return False if the turn parked instead."""
        seen = self.journal.history.next_index
        open_calls = list(self.journal.turn.calls.values())
        step = await self._next_step(open_calls)
        if not (step.settled or step.batch or step.jobs):
            first = step.waits[0]
            if isinstance(first.ask, ApprovalRequested) and is_deferred(first.ask):
                await self._copy_attachments(self._tool(OpenCall(first.action)))
                await deferred_calls.put_up(self.journal, first.action, first.ask)
                return True
            return not await self._park(first, open_calls, seen)
        if not node_health.stopping.is_set():
            if not await self.journal.commit(partial(self.begin, step)):
                return False
            await self.run(step)
        return True

    async def first_step(self, actions: Sequence[Action]) -> ToolStep:
        """Plan what may begin in the commit of the reply that asks for it, which saves a commit.

        Until then a crash would lose the reply, so no plan is made that can take time.
        """
        tools = [self.project.tool_for(action.tool_name, action.input) for action in actions]
        quick = all(
            t and t.needs_approval is False and not isinstance(t, PeerTool) and is_quick_to_check(t)
            for t in tools
        )
        if self.session.parent_id and any(t and t.effect == "write" for t in tools):
            quick = False  # It may have to wait for another subagent.
        if self.session.dry_run or node_health.stopping.is_set() or not quick:
            return ToolStep([])
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_STEP_SECONDS):
                return await self._next_step([OpenCall(action) for action in actions])
        return ToolStep([])

    async def _next_step(self, open_calls: list[OpenCall]) -> ToolStep:
        # A subagent at work counts as a read under way.
        away = [WaitingCall(call.action, None, None) for call in open_calls if call.delegated]
        step = ToolStep(away[:1])
        batch, jobs = step.batch, step.jobs
        for call in open_calls:
            if call.delegated:
                continue
            tool = self._tool(call)
            writes = tool is not None and tool.effect == "write"
            if (batch or jobs or away) and writes:
                break
            plan = await self._plan(call, tool)
            if isinstance(plan, ActionResult):
                step.settled.append(plan)
            elif isinstance(plan, WaitingCall):
                step.waits.append(plan)
                break
            elif isinstance(tool, TaskTool | PeerTool):
                if len(away) + len(jobs) >= MAX_CHILDREN_AT_ONCE:
                    break
                jobs.append(plan)
            else:
                batch.append(plan)
                if writes or (call.resolution and any(map(self._delegates, open_calls))):
                    break
        return step

    async def run(self, step: ToolStep) -> None:
        """Run the tools of a step whose beginning is committed."""
        if len(step.batch) == 1:
            await self._run(step.batch[0])
        elif step.batch:
            async with asyncio.TaskGroup() as reads:
                for run in step.batch:
                    reads.create_task(self._run(run))

    def begin(self, step: ToolStep, tx: Transaction, log: Log) -> bool:
        """Start a step. Return False if the turn parked, for another subagent's approval."""
        turn_id = self.journal.claim.turn_id
        log.append(turn_id, *step.settled)
        writes = any(run.tool.effect == "write" for run in step.batch)
        held = writes and workspace_waits.park_if_blocked(tx, log, turn_id, workspace_waits.WRITE)
        if not held:
            start_step(step, self.project, turn_id, tx, log)
        workspace_waits.wake(tx, log)
        return not held

    def _tool(self, call: OpenCall) -> Tool | None:
        return self.project.tool_for(call.action.tool_name, call.action.input)

    def _delegates(self, call: OpenCall) -> bool:
        return isinstance(self._tool(call), TaskTool | PeerTool)

    async def _plan(
        self, call: OpenCall, tool: Tool | None
    ) -> ActionResult | RunCall | WaitingCall:
        action = call.action
        if call.answer is not None:
            return call_results.result(action, "completed", call.answer, files=call.answer_files)
        if child := call.child:
            if child.status is None:
                return WaitingCall(action, None, None)
            limit = get_config().max_tool_output_chars
            output = await fit(child.output, self._context(action), limit)
            return call_results.result(action, child.status, output, duration_ms=child.duration_ms)
        if refusal := call_results.refused(call):
            return refusal
        if call.pending:
            return WaitingCall(action, None, "question" if call.is_question else "approval")
        held = deferred_calls.files_of(self.journal, action)
        if call.started and not (
            call.started["repeatable"] and tool and call_results.repeatable(tool)
        ):
            if held:
                await deferred_calls.bring_back(self.journal.claim, held)
            return call_results.lost(action)
        if held and not await asyncio.to_thread(held.are_kept):
            gone = call_results.result(action, "failed", deferred_calls.FILES_GONE)
            return call_results.lost(action) if call.started else gone
        if held and call.started:
            await deferred_calls.prepare_repeat(self.journal.claim, held)
        if tool is None:
            return client_calls.plan(self.journal.turn, action) or call_results.result(
                action, "failed", self.project.explain_missing(action.tool_name)
            )
        try:
            checked = await check_call(tool, action.input, call.shown)
            check_times(tool, checked.input, self.session.as_of)
        except (InvalidInput, HostError) as error:
            if call.started:
                return call_results.lost(action)
            return call_results.result(action, "failed", mask(f"The call did not run. {error}"))
        arguments = checked.arguments
        if tool is ASK:
            return WaitingCall(
                action, QuestionRequested(call_id=action.call_id, **arguments), "question"
            )
        if isinstance(tool, PeerTool) and (
            refusal := await peers.prepare(self.session, action, tool.slug)
        ):
            return refusal
        stubbed = self.session.dry_run and tool.stubbed_in_dry_run
        # An eval has to see that the agent asks, though the write is then stubbed.
        may_park = not (call.resolution or call.started) and (self.session.eval or not stubbed)
        context = partial(self._context, action)
        if may_park and await is_gated(checked, context):
            asked = await request_for(action, checked, context, self.journal.claim, bool(stubbed))
            return WaitingCall(action, asked, "approval")
        if stubbed:
            stub = await checked.stub_result()
            return call_results.result(action, "completed", stub, stubbed=True)
        if isinstance(tool, PeerTool):
            joins = await peers.experiments(self.session, tool.slug, arguments["message"])
            return RunCall(action, checked, tuple(joins))
        return RunCall(action, checked, approved=call.approved)

    async def _park(self, first: WaitingCall, open_calls: list[OpenCall], seen: int) -> bool:
        """Ask about the step's calls at once, so that a person decides them together.

        An approval is put off while a write or a subagent that nobody is asked about comes first.
        """
        asks: list[tuple[Action, Ask]] = []
        after_write = after_job = False
        for call in open_calls:
            plan = (
                first if call.action is first.action else await self._plan(call, self._tool(call))
            )
            if isinstance(plan, WaitingCall) and plan.ask and not is_deferred(plan.ask):
                is_early = after_write or (after_job and not self._delegates(call))
                if is_early and plan.reason == "approval":
                    break
                asks.append((plan.action, plan.ask))
            if isinstance(plan, RunCall) and plan.tool.effect == "write" and not call.asked:
                after_write = True
            after_job |= self._delegates(call) and not isinstance(plan, ActionResult)
        asks_approval = first.ask and any(isinstance(ask, ApprovalRequested) for _, ask in asks)
        waiting = SessionWaiting(reason=first.reason) if first.reason else None
        turn_id = self.journal.claim.turn_id

        def park(tx: Transaction, log: Log) -> bool:
            if not first.ask and log.turn_records(turn_id, seen):
                return False  # It was settled meanwhile, and nobody would wake the turn.
            wish = workspace_waits.ASK
            if not (asks_approval and workspace_waits.park_if_blocked(tx, log, turn_id, wish)):
                approvals.park(tx, log, turn_id, asks, waiting)
            return True

        return await self.journal.commit(park)

    async def _run(self, run: RunCall) -> None:
        action = run.action

        async def progress(text: str) -> None:
            # A plain `def` may outlive its call, and must not log after the result.
            if not finished:
                text = mask(text)
                said = ActionProgress(call_id=action.call_id, tool_name=action.tool_name, text=text)
                with suppress(LostClaim):
                    await self.journal.write(said)

        finished = False
        if not (held := deferred_calls.files_of(self.journal, action)):
            await self._copy_attachments(run.tool)
        ctx = self._context(action, progress, held.folder if held else None)
        ctx.approval = run.approved
        limit = get_config().max_tool_output_chars
        try:
            async with self.services.around_call(self.journal.claim, action.call_id):
                outcome = await run.checked.run(ctx, max_output=limit)
        finally:
            finished = True
        note = await deferred_calls.bring_back(self.journal.claim, held) if held else ""
        result, created = await result_files.stored_result(self.session.agent, action, outcome)

        def end(tx: Transaction, log: Log) -> None:
            result_files.announce(tx, log, self.journal.claim.turn_id, created)
            logged = WithPrivate(result, {"filesNote": note}) if note else result
            log.append(self.journal.claim.turn_id, logged)
            workspace_waits.wake(tx, log)
            if next_size is not None:
                self.models.reserve_early(tx, next_size)

        async with self.citations.numbering(result) as result:
            next_size = self.models.size_after(result)
            await self.journal.commit(end)

    async def _copy_attachments(self, tool: Tool | None) -> None:
        if isinstance(tool, Shell | Script):
            await copy_attachments(self.journal)

    def _context(
        self,
        action: Action,
        progress: Callable[[str], Awaitable[None]] | None = None,
        workspace: Path | None = None,
    ) -> Context:
        workspace = workspace or workspace_of(self.session.agent, self.session.top_id)
        state = json.loads(self.journal.claim.channel_state or "{}")
        session = session_info(self.session, self.journal.claim.sender, self.journal.claim.user)
        return self.services.context(
            self.project, session, action.call_id, workspace, progress, state
        )
