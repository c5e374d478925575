"""`Sandbox`, which limits commands, and `ScriptTool`, a tool that is a script."""

import os
import textwrap
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PlainValidator, StrictBool, field_validator
from pydantic.alias_generators import to_camel

from agentserve.sdk.options import Count, Options, Seconds
from agentserve.sdk.tools.decorator import ToolOptions
from agentserve.text.sanitize import Text

# Linux takes 128 KiB in one argument of a program.
MAX_SCRIPT_BYTES = 120_000


class Sandbox(Options):
    """Where `shell`, `ctx.shell` and script tools run. A script has `timeout`, not `seconds`."""

    network: StrictBool = False
    seconds: Seconds = 300
    memory_mb: Count = Field(2048, ge=32, le=2**30)
    output_mb: Count = Field(10, le=100)
    cpu_seconds: Seconds = 600
    processes: Count = Field(512, le=2**19)
    disk_mb: Count = Field(2048, le=2**30)

    def describe(self) -> dict[str, Any]:
        return {to_camel(name): value for name, value in self}


def _choice(value: Any) -> Sandbox | Literal[False]:
    if value is False:
        return False
    if value is not True and not isinstance(value, Sandbox | dict):
        raise ValueError("must be Sandbox(...), or False to run commands with no sandbox")
    return Sandbox.model_validate({} if value is True else value)


def _directory(value: Any) -> Path:
    if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
        raise ValueError("must be a folder's path, absolute or relative to the agent's folder")
    return Path(os.path.expanduser(value))  # noqa: PTH111 (Path's raises for an unknown user)


SandboxChoice = Annotated[Sandbox | Literal[False], PlainValidator(_choice)]
Directory = Annotated[Path, PlainValidator(_directory)]


class ScriptTool(ToolOptions):
    """A tool that runs in the sandbox: JSON on standard input, the result on standard output.

    It takes every option of `@tool`. The script is for bash, unless it starts with `#!`.
    """

    description: Text
    input: type[BaseModel] | None = None
    script: Text

    @field_validator("input", mode="before")
    @classmethod
    def _check_input(cls, value: Any) -> Any:
        is_model = isinstance(value, type) and issubclass(value, BaseModel)
        if value is None or (is_model and not value.__pydantic_root_model__):
            return value
        raise ValueError("must be a pydantic model class, with a field for each input")

    @field_validator("script")
    @classmethod
    def _check_script(cls, value: str) -> str:
        script = textwrap.dedent(value.lstrip("\ufeff").replace("\r\n", "\n")).strip()
        if not script:
            raise ValueError("is empty; give the commands to run")
        if len(script.encode()) > MAX_SCRIPT_BYTES:
            raise ValueError(f"is over {MAX_SCRIPT_BYTES:,} bytes; move it to sandbox/workspace/")
        return script + "\n"
