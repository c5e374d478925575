"""The list of commands, from their help. Each option is described once."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from typer.core import TyperArgument, TyperGroup, TyperOption
from typer.main import get_command

from agentserve.cli import app

# An option that this many commands take is described ahead of them all.
_SHARED_FROM = 8


@dataclass(frozen=True)
class _Parameter:
    flag: str
    """Empty for an argument."""
    usage: str
    meaning: str

    def __str__(self) -> str:
        return f"- `{self.usage}`: {self.meaning}"


def render() -> str:
    group = get_command(app)
    assert isinstance(group, TyperGroup)
    commands = dict(_leaves(group))
    taken = {name: _parameters(command) for name, command in commands.items()}
    shared: dict[str, _Parameter] = {}
    for each, uses in Counter(p for listed in taken.values() for p in listed).most_common():
        if each.flag and uses >= _SHARED_FROM:
            shared.setdefault(each.flag, each)

    parts = ["## Shared options", "\n".join(map(str, shared.values())), "## Commands"]
    described_in: dict[_Parameter, str] = {}
    for name, command in commands.items():
        own: list[str] = []
        repeated: dict[str, list[str]] = defaultdict(list)
        for each in taken[name]:
            if each in shared.values():
                repeated["Shared"].append(f"`{each.flag}`")
            elif each.flag and each in described_in:
                repeated[f"As for `{described_in[each]}`"].append(f"`{each.flag}`")
            else:
                own.append(str(each))
                described_in[each] = name
        others = " ".join(f"{where}: {', '.join(flags)}." for where, flags in repeated.items())
        parts += [f"### {name}", inspect.cleandoc(command.help or ""), "\n".join(own), others]
    return "\n\n".join(filter(None, parts))


def _leaves(group: TyperGroup, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if isinstance(command, TyperGroup):
            yield from _leaves(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _parameters(command: Any) -> list[_Parameter]:
    return [_parameter(p) for p in command.params if isinstance(p, TyperArgument | TyperOption)]


def _parameter(parameter: TyperArgument | TyperOption) -> _Parameter:
    is_option = isinstance(parameter, TyperOption)
    flags = (*parameter.opts, *parameter.secondary_opts) if is_option else ()
    usage = f"{', '.join(flags)} {parameter.metavar or ''}".strip()
    meaning = parameter.help or ""
    if parameter.required:
        meaning += " Required."
    elif parameter.default:
        meaning += f" Default: `{parameter.default}`."
    if parameter.envvar:
        meaning += f" (`{parameter.envvar}`)"
    return _Parameter(flags[0] if flags else "", usage, meaning)
