"""Runs a tool with no model: in a scratch folder, or in a session under a turn id of its own."""

import asyncio
import sys
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from django.db.models import Q

from agentserve import Approved, Context, File, SessionInfo, Tool, logs, node_health
from agentserve.access import audit
from agentserve.access.callers import Caller
from agentserve.config import get_config
from agentserve.harness.calls.checked import CheckedCall, check_call
from agentserve.harness.calls.execution import CallOutcome, check_times
from agentserve.harness.calls.policy import is_gated
from agentserve.harness.tools.shell import Script
from agentserve.host.errors import HostError
from agentserve.host.parent.calling.large_answers import JsonText
from agentserve.loader import Project
from agentserve.masking.maskers import for_agent, mask
from agentserve.sdk.events import (
    Action,
    ActionProgress,
    ActionResult,
    ActionsRequested,
    EventData,
    FileCreated,
)
from agentserve.sdk.tools.decorator import InvalidInput
from agentserve.text.json_size import JsonTooLarge
from agentserve.web.errors import DATABASE_DOWN, Refusal
from sessions.ids import new_id
from sessions.lifecycle import call_results, queue, turn_end
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.models import Turn
from sessions.turns.files import result_files
from sessions.turns.services import Services
from sessions.workspaces.folders import seed, unavailable, workspace_of

_WORKSPACE_WRITERS = ("edit", "shell")


class CallRunner(Protocol):
    """The runner, which would close a logged call that it does not know to be alive."""

    node: str
    held: set[str]
    services: Services


@dataclass
class DirectCall:
    runner: CallRunner
    project: Project
    call: CheckedCall
    action: Action
    session: SessionInfo
    scratch: bool = True
    state: dict[str, Any] = field(default_factory=dict)
    logged: bool = True
    """Whether the session's log, if there is one, gets the call."""
    takes_json_text: bool = False
    """Whether the caller can pass a large result on as a `JsonText`, with no need to parse it."""
    files: Sequence[File] = ()
    """What the tool returned, if the call is in no log. Nothing then stores them."""
    _approved: Approved | None = None

    @classmethod
    async def checked(
        cls, runner: CallRunner, project: Project, name: str, input: object, session: SessionInfo
    ) -> "DirectCall":
        tool = project.tool_for(name, input)
        if tool is None:
            raise Refusal("unknown_tool", project.explain_missing(name), tools=list(project.tools))
        if isinstance(tool, Script):
            message = f"{name} is a script tool, which runs only in a turn. Send a message instead."
            raise Refusal("invalid_request", message)
        try:
            call = await check_call(tool, input)
            check_times(tool, input, session.as_of)
        except InvalidInput as error:
            message = for_agent(project.slug).mask(f"input: {error}")
            raise Refusal("invalid_request", message) from None
        except HostError as error:
            raise Refusal("unavailable", for_agent(project.slug).mask(str(error))) from None
        action = Action(call_id=new_id("call"), tool_name=name, input=input)
        return cls(runner, project, call, action, session)

    @property
    def tool(self) -> Tool:
        return self.call.tool

    async def run(self, caller: Caller) -> ActionResult:
        if node_health.stopping.is_set() and self.logged:
            raise Refusal("unavailable", "The server is shutting down. Try again shortly.")
        logs.bind(agent=self.project.slug)
        gated = await self.is_gated()
        if gated:
            await self._approve_as(caller)
        turn_id, confinement = new_id("turn"), self.project.confinement
        self.runner.held.add(turn_id)
        try:
            with tempfile.TemporaryDirectory(
                prefix="agentserve-",
                dir=confinement.scratch if confinement else None,
                ignore_cleanup_errors=True,
            ) as tmp:
                workspace = (self.session.id and self._workspace(self.session.id)) or Path(tmp)
                if self.scratch and self.project.workspaces.seed:
                    await asyncio.to_thread(seed, self.project, workspace)
                if self.session.id is None or not self.logged:
                    if gated or self._is_callers_write:
                        await writer.arun(lambda tx: self._audit(caller, gated))
                    return await self._unlogged(workspace)
                return await self._logged(self.session.id, turn_id, workspace, caller, gated)
        finally:
            self.runner.held.discard(turn_id)

    async def is_gated(self) -> bool:
        return not self._stubbed and await is_gated(self.call, self._policy_context)

    async def _approve_as(self, caller: Caller) -> None:
        """The caller is both requester and approver, which only the plainest policy allows."""
        name, by = self.tool.name, caller.principal
        if self.tool.approval.names_who_decides:
            why = f"{name} needs another person's approval, which a direct call cannot wait for."
            raise Refusal("forbidden", f"{why} Send a message instead.")
        if not caller.can("approve"):
            message = f"{name} needs approval, so its caller needs the right to approve."
            raise caller.refusal("approve", message)
        self._approved = Approved(by, None, await self.call.to_show(), (by,))

    def _policy_context(self) -> Context:
        workspace = workspace_of(self.project.slug, self.session.id) if self.session.id else None
        return self.runner.services.context(
            self.project, self.session, self.action.call_id, workspace, state=self.state
        )

    def edits_under_parked_turn(self) -> bool:
        """Whether it would change the workspace of a turn that has stopped to ask a person."""
        if not (self.session.id and self.tool.builtin and self.tool.name in _WORKSPACE_WRITERS):
            return False
        resumed = Q(state__in=(Turn.State.READY, Turn.State.RUNNING)) & ~Q(resume_reason="")
        turns = Turn.objects.filter(session_id=self.session.id)
        return turns.filter(Q(state=Turn.State.PARKED) | resumed).exists()

    def _audit(self, caller: Caller, gated: bool) -> None:
        """It is committed before the tool runs. The input stays out, as it may be private."""
        call = {"sessionId": self.session.id, "callId": self.action.call_id, "direct": True}
        slug, name = self.project.slug, self.tool.name
        if gated:
            audit.record(caller.principal, "approval.approve", slug, toolName=name, **call)
        if self._is_callers_write:
            audit.record(caller.principal, "tool.call", slug, toolName=name, **call)

    @property
    def _is_callers_write(self) -> bool:
        """The calls of a channel's own code are noted in its delivery."""
        return self.logged and self.tool.effect == "write" and not self._stubbed

    @property
    def _stubbed(self) -> bool:
        return self.session.dry_run and self.tool.stubbed_in_dry_run

    def _workspace(self, session_id: str) -> Path | None:
        try:
            workspace = workspace_of(self.project.slug, session_id)
            workspace.mkdir(parents=True, exist_ok=True)
        except (OSError, Refusal) as error:
            if self.tool.effect == "write":
                raise unavailable(error) if isinstance(error, OSError) else error from None
            return None
        self.scratch = False
        return workspace

    async def _unlogged(self, workspace: Path) -> ActionResult:
        done = result_files.within_limits(self.action, await self._execute(workspace))
        self.files, more = done.files, {"duration_ms": done.duration_ms, "stubbed": self._stubbed}
        return call_results.result(self.action, done.status, done.output, **more)

    async def _logged(
        self, session_id: str, turn_id: str, workspace: Path, caller: Caller, gated: bool
    ) -> ActionResult:
        def begin(tx: Transaction) -> None:
            log = tx.open(session_id)
            writes = self.tool.effect == "write"
            if writes and log.waiting_for != "message":
                busy = "A turn is running, queued or waiting for a person, so only reads may run."
                raise Refusal("session_busy", f"{busy} Wait, or stop it.")
            state, node = Turn.State.CALLING, self.runner.node
            queue.add_turn(
                tx, log, turn_id, state, caller.principal, node=node, blocks_queue=writes
            )
            self._audit(caller, gated)
            started = call_results.started(self.action, self.tool)
            started.private["by"] = caller.principal
            log.append(turn_id, ActionsRequested(actions=[self.action]), started)

        def note(data: EventData, created: Sequence[FileCreated], tx: Transaction) -> None:
            log = tx.open(session_id)
            if isinstance(data, ActionResult):
                still_open = turn_end.end_direct_call(turn_id, data.status)
                tx.queue_changed |= bool(log.queued)  # A turn may have waited for this call.
            else:
                still_open = Turn.objects.filter(uid=turn_id, state=Turn.State.CALLING).exists()
            if still_open:
                result_files.announce(tx, log, turn_id, created)
                log.append(turn_id, data)

        async def progress(text: str) -> None:
            text = mask(text)
            said = ActionProgress(call_id=self.action.call_id, tool_name=self.tool.name, text=text)
            with suppress(Refusal, *DATABASE_DOWN):  # A lost note must not break a write off.
                await writer.arun(partial(note, said, ()), session_id)

        logs.bind(sessionId=session_id, turnId=turn_id)
        await writer.arun(begin, session_id)
        done = await self._execute(workspace, progress)
        result, created = await result_files.stored_result(self.project.slug, self.action, done)
        result = result.model_copy(update={"stubbed": self._stubbed})
        # The call has run, so its caller gets the result. The log would then close it as unknown.
        with suppress(Refusal, *DATABASE_DOWN):
            await writer.arun(partial(note, result, created), session_id)
        return result

    async def _execute(
        self, workspace: Path, progress: Callable[[str], Awaitable[None]] | None = None
    ) -> CallOutcome:
        action = self.action
        if self._stubbed:
            return CallOutcome("completed", await self.call.stub_result(), 0)
        ctx = self.runner.services.context(
            self.project, self.session, action.call_id, workspace, progress, self.state
        )
        ctx.approval = self._approved
        # A scratch folder could not keep the rest of a long result.
        limit = sys.maxsize if self.scratch else get_config().max_tool_output_chars
        done = await self.call.run(ctx, max_output=limit)
        status, output = done.status, done.output
        if isinstance(output, JsonText) and (self.session.id or not self.takes_json_text):
            try:
                output = await output.parsed(get_config().max_json_values)
            except (JsonTooLarge, ValueError) as error:
                status = "failed"
                output = f"{self.tool.name} did run, but its result cannot be passed on. {error}"
        return replace(
            done, status=status, output=output, files=done.files if status == "completed" else ()
        )
