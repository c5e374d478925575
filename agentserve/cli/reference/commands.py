"""Writes docs/reference/cli.md: `python -P -m agentserve.cli.reference.commands FILE`."""

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.core import TyperArgument, TyperGroup, TyperOption
from typer.main import get_command

from agentserve.cli import app

MARKER = (
    "<!-- Generated from here on: "
    "python -P -m agentserve.cli.reference.commands docs/reference/cli.md -->"
)


def render() -> str:
    group = get_command(app)
    assert isinstance(group, TyperGroup)
    lines = ["", "", "## Commands"]
    for name, command in _leaves(group):
        lines += ["", f"### {name}", "", inspect.cleandoc(command.help or ""), ""]
        lines += ["| Takes | Variable | Meaning |", "|---|---|---|"]
        lines += [_row(p) for p in command.params if isinstance(p, TyperArgument | TyperOption)]
    return "\n".join(lines) + "\n"


def _leaves(group: TyperGroup, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if isinstance(command, TyperGroup):
            yield from _leaves(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _row(parameter: TyperArgument | TyperOption) -> str:
    value = parameter.metavar or ""
    names = (*parameter.opts, *parameter.secondary_opts)
    flags = ", ".join(names) if isinstance(parameter, TyperOption) else ""
    usage = f"{flags} {value}".strip()
    variable = f"`{parameter.envvar}`" if parameter.envvar else ""
    meaning = parameter.help or ""
    if parameter.required:
        meaning += " Required."
    elif parameter.default:
        meaning += f" Default: `{parameter.default}`."
    return f"| `{usage}` | {variable} | {meaning} |"


if __name__ == "__main__":
    page = Path(sys.argv[1])
    introduction = page.read_text(encoding="utf-8").partition(MARKER)[0]
    page.write_text(introduction + MARKER + render(), encoding="utf-8")
