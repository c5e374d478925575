"""The built-in `shell`, `ctx.shell`, and the tools that a `ScriptTool` describes."""

import asyncio
import json
import math
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field

from agentserve.harness import processes
from agentserve.harness.processes import Finished, Launch
from agentserve.harness.sandbox import bubblewrap, network_commands
from agentserve.harness.sandbox.bubblewrap import WORKSPACE, SandboxSpec
from agentserve.masking.maskers import mask
from agentserve.sdk.context import Context
from agentserve.sdk.context_parts.shell import CommandResult
from agentserve.sdk.sandbox import MAX_SCRIPT_BYTES, Sandbox
from agentserve.sdk.tools.decorator import Tool, ToolError, ToolOptions
from agentserve.sdk.tools.signature import SCRIPT_CONTEXT

_EXCERPT_CHARS = 4000
# Time to find what must be hidden, so that the command's own limit is the one that it meets.
_SET_UP_SECONDS = 60
# With no sandbox a command still gets no keys in its environment.
_HOST_VARIABLES = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR")
# With no sandbox there is no setting that could raise a limit, so long work has none on its CPU.
_HOST_LIMITS = Sandbox.model_construct(network=True, cpu_seconds=math.inf)
_AS_PROGRAM = (
    'f=$(mktemp) && trap \'rm -f "$f"\' EXIT && printf %s "$1" >"$f" && chmod +x "$f" && "$f"'
)


@dataclass(frozen=True)
class Bash:
    """Runs one agent's commands. With no `sandbox_spec` they run on the host."""

    sandbox_spec: SandboxSpec | None
    env: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def limits(self) -> Sandbox:
        return self.sandbox_spec.sandbox if self.sandbox_spec else _HOST_LIMITS

    async def run(
        self,
        arguments: Sequence[str],
        ctx: Context,
        *,
        seconds: float | None = None,
        input: bytes | None = None,
        writes: bool = True,
    ) -> Finished:
        try:
            with network_commands.running(self.limits.network):
                launch, held = await asyncio.to_thread(self._prepare, arguments, ctx, writes)
                with held:
                    return await processes.run(launch, self.limits, seconds=seconds, input=input)
        except OSError as error:
            raise ToolError(f"The command could not start: {error.strerror}.") from None

    async def run_for_code(
        self, ctx: Context, command: str, input: str, seconds: float | None, writes: bool
    ) -> CommandResult:
        """`ctx.shell`. No load can tell that an agent uses it, so the machine is checked here."""
        if fault := await asyncio.to_thread(bubblewrap.fault, sandboxed=bool(self.sandbox_spec)):
            raise ToolError(f"The command cannot run: {fault}.")
        if writes and ctx.session.dry_run:
            raise ToolError("A dry run does not run a command that writes.")
        if len(command.encode()) > MAX_SCRIPT_BYTES or "\0" in command:
            raise ToolError(f"The command has a NUL, or is over {MAX_SCRIPT_BYTES:,} bytes.")
        most = self.limits.seconds
        done = await self.run(
            ["-c", "--", command],
            ctx,
            seconds=seconds if seconds is not None and seconds < most else most,
            input=input.encode(),
            writes=writes,
        )
        _check_limits(done)
        return CommandResult(done.status, done.output, done.errors)

    def _prepare(
        self, arguments: Sequence[str], ctx: Context, writes: bool
    ) -> tuple[Launch, ExitStack]:
        """If the caller is cancelled meanwhile, the open folders close as they are collected."""
        with ExitStack() as held:
            if self.sandbox_spec:
                launch = self.sandbox_spec.launch(arguments, ctx, held, writes=writes, env=self.env)
            else:
                env = {name: os.environ[name] for name in _HOST_VARIABLES if name in os.environ}
                env |= {"TERM": "dumb", **self.env}
                launch = Launch([shutil.which("bash") or "bash", *arguments], env, ctx.workspace)
            return launch, held.pop_all()


class ProcessTool(Tool):
    """A tool that runs a process."""

    bash: Bash


class Shell(ProcessTool):
    def __init__(self, bash: Bash) -> None:
        self.bash = bash
        timeout = bash.limits.seconds + _SET_UP_SECONDS
        super().__init__(self.shell, ToolOptions.model_construct(timeout=timeout), builtin=True)

    @cached_property
    def description(self) -> str:
        limits = self.bash.limits
        text = (
            "Run a bash command in the workspace, and get its output. Each call is a new shell, "
            f"with up to {limits.seconds:g} s. Background processes end with it."
        )
        if self.bash.sandbox_spec:
            text += f" Only files in {WORKSPACE} last."
        return text if limits.network else f"{text} There is no network."

    async def shell(
        self,
        ctx: Context,
        command: Annotated[str, Field(min_length=1)],
        seconds: Annotated[float | None, Field(gt=0), "A shorter time limit."] = None,
    ) -> str:
        if len(command.encode()) > MAX_SCRIPT_BYTES:
            raise ToolError(f"The command is over {MAX_SCRIPT_BYTES:,} bytes. Put it in a file.")
        most = self.bash.limits.seconds
        done = await self.bash.run(["-c", "--", command], ctx, seconds=min(seconds or most, most))
        _check_limits(done)
        if done.status:
            # First, because the end of a long output is cut.
            return f"[Exit status {done.status}]\n{done.output}"
        return done.output or "[No output]"


class Script(ProcessTool):
    def __init__(self, declared: Tool, script: str, bash: Bash) -> None:
        super().__init__(self._run, declared.options, name=declared.name)
        self.signature, self.script, self.bash = declared.signature, script, bash

    async def _run(self, /, **arguments: Any) -> Any:
        ctx, script = arguments.pop(SCRIPT_CONTEXT), self.script
        done = await self.bash.run(
            ["-c", "--", *([_AS_PROGRAM, self.name] if script.startswith("#!") else []), script],
            ctx,
            input=json.dumps(arguments, ensure_ascii=False).encode() + b"\n",
            writes=self.effect == "write",
        )
        _check_limits(done)
        if done.status:
            said = _excerpt(done.errors or done.output)
            raise ToolError(f"{self.name} ended with exit status {done.status}.\n{said}".strip())
        if done.errors:
            ctx.log.info("Tool %s wrote to standard error: %s", self.name, _excerpt(done.errors))
        with suppress(ValueError, RecursionError):
            return json.loads(done.output)
        return done.output.removesuffix("\n")


def _check_limits(done: Finished) -> None:
    if done.passed:
        stopped = f"The command was stopped at its limit of {done.passed}. What it did stays done."
        raise ToolError(f"{stopped}\n{_excerpt(done.output + done.errors)}".strip())


def _excerpt(text: str) -> str:
    # Masked first, since a cut could leave half a secret.
    text, half = mask(text), _EXCERPT_CHARS // 2
    if len(text) <= _EXCERPT_CHARS:
        return text
    return f"{text[:half]}\n[{len(text) - _EXCERPT_CHARS:,} characters left out]\n{text[-half:]}"
