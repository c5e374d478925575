"""Checks and runs the calls of a tool that is in a host."""

import asyncio
import itertools
import json
import logging
import sys
import time
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from agentserve.harness.calls.checked import CheckedCall, RemoteSignature
from agentserve.harness.calls.execution import CallOutcome, TimedOut, timed_out
from agentserve.harness.calls.result_files import masked_files
from agentserve.harness.calls.results import off_loop
from agentserve.host import calls
from agentserve.host.errors import HostError
from agentserve.host.manifest import ToolEntry
from agentserve.host.parent.calling import large_answers
from agentserve.host.parent.calling.host_call import HostCall
from agentserve.host.parent.host import Host
from agentserve.host.parent.stand_ins import arguments
from agentserve.host.wire import Message
from agentserve.masking.maskers import mask
from agentserve.sdk.context import Context
from agentserve.sdk.events import ActionStatus
from agentserve.sdk.files import File
from agentserve.sdk.tools.decorator import InvalidInput, Tool
from agentserve.sdk.tools.signature import SCRIPT_CONTEXT
from agentserve.text.error_hints import summarise
from agentserve.text.sanitize import clean

R = TypeVar("R")

logger = logging.getLogger("agentserve.hosts")

# Room for the note that a host puts after a result that it has cut.
_NOTE_CHARS = 1000

_tickets = itertools.count(1)


class HostedSignature(RemoteSignature):
    def __init__(self, host: Host, entry: ToolEntry) -> None:
        self.host, self.entry = host, entry
        self.description, self.schema = entry.description, entry.schema
        self.context_parameter = SCRIPT_CONTEXT if entry.is_script else None

    @property
    def answers_now(self) -> bool:
        return self.host.process is not None and not self.host.process.blocked_since

    async def check(self, tool: Tool, input: Any, shown: Any) -> CheckedCall:
        call = calls.ToolInput(self.entry.function, next(_tickets), input, shown)
        found = await self.ask(calls.CheckInput(call, tool.needs_approval is not False), tool)
        input = input if found.input is None else found.input
        return _HostedCall(tool, input, found.script_arguments, self, call, found.to_show)

    async def ask(self, message: Message[R], tool: Tool) -> R:
        try:
            return await HostCall(self.host, message, repeatable=True).result(tool.timeout)
        except TimedOut:
            raise HostError(f"Checking its input took over {tool.timeout:g} s.") from None
        except (HostError, InvalidInput):
            raise
        except Exception as error:
            raise HostError(summarise(error)) from error


@dataclass
class _HostedCall(CheckedCall):
    signature: HostedSignature
    sent: calls.ToolInput
    whole_input: Any

    async def needs_approval(self) -> bool:
        if isinstance(self.tool.needs_approval, bool):
            return self.tool.needs_approval
        try:
            return await self.signature.ask(calls.NeedsApproval(self.sent), self.tool)
        except (HostError, InvalidInput):
            text = "needs_approval of tool %s failed, so approval is needed"
            logger.exception(text, self.tool.name)
            return True

    def policy_input(self) -> Any:
        return calls.ToolInputArgument(self.sent)

    async def to_show(self) -> Any:
        return self.whole_input

    async def stub_result(self) -> Any:
        try:
            return mask(clean(await self.signature.ask(calls.StubResult(self.sent), self.tool)))
        except (HostError, InvalidInput) as error:
            failed = f"Its dry_run_result failed. {error}"
            return mask(f"Dry run: {self.tool.name} was not run. {failed}")

    async def run(self, ctx: Context, *, max_output: int) -> CallOutcome:
        if self.signature.entry.is_script:
            return await super().run(ctx, max_output=max_output)
        started = time.monotonic()
        files: list[File] = []
        status, output = await self._run_in_host(ctx, max_output, files)
        if not isinstance(output, large_answers.JsonText):
            # The host has masked its agent's secrets, and does not know the server's.
            output = await off_loop(partial(_accepted, max_output), output)
        files = await asyncio.to_thread(masked_files, files) if files else files
        return CallOutcome(status, output, round((time.monotonic() - started) * 1000), files)

    async def _run_in_host(
        self, ctx: Context, max_output: int, files: list[File]
    ) -> tuple[ActionStatus, Any]:
        tool, host = self.tool, self.signature.host
        message = calls.RunTool(self.sent, arguments.context(ctx), max_output)
        reads = tool.effect == "read"
        call = HostCall(host, message, ctx, repeatable=reads or tool.idempotent, harmless=reads)
        try:
            done = await call.result(tool.timeout)
            if done.files and call.slots:
                files += await call.slots.received(done.files)
            if call.pieces and max_output == sys.maxsize:
                return done.status, await large_answers.masked_json(call.pieces)
        except TimedOut as timeout:
            ctx.log.warning("Tool %s timed out after %g s", tool.name, tool.timeout)
            return timed_out(tool, timeout)
        except Exception as error:
            why = str(error) if isinstance(error, HostError) else summarise(error)
            if call.state == "dropped":
                return "failed", f"The call did not run. {why}"
            if tool.effect == "write":
                return "unknown", f"{why} The outcome is unknown: check before repeating it."
            return "failed", why
        return done.status, done.output


def _accepted(max_output: int, output: Any) -> Any:
    """An agent's code could have got round the host's own cut."""
    output = mask(clean(output))
    text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
    if len(text) <= 2 * max_output + _NOTE_CHARS:  # Masking may have made it longer.
        return output
    return f"{text[:max_output]}\n\n[Cut at {max_output} of {len(text)} characters.]"
