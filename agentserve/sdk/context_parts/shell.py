"""What `ctx.shell` returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CommandResult:
    """How a command of `ctx.shell` ended, with its standard output and standard error."""

    status: int
    output: str
    errors: str
