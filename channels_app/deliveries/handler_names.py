"""Names a function in a row, and finds it again after a restart or a deploy."""

import importlib
import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any

from agentserve.loader import Project
from agentserve.sdk.channels.channel import Channel, Hook
from agentserve.sdk.channels.exceptions import GiveUp

OWN = "(built in)"
# The agent did not load when the event was logged, so its handlers and hooks were not known.
ALL = "(all)"


def named_handlers(channel: Channel) -> dict[str, Hook]:
    """Several handlers may be called `_`, so the later ones of a name get a number."""
    seen: Counter[str] = Counter()
    named = {}
    for each in channel.handlers:
        name = getattr(each.function, "__name__", "handler")[:200]
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} #{seen[name]}"] = each
    return named


def name_of(project: Project, function: Callable[..., Any]) -> str:
    """An agent's own modules are named relatively, since each load has a package of its own."""
    if not (inspect.isfunction(function) and function.__qualname__.isidentifier()):
        raise GiveUp(
            "ctx.defer takes a function from a file's top level, where a restart finds it."
        )
    module = function.__module__
    if module.partition(".")[0] == project.package:
        module = module.removeprefix(project.package) or "."
    return f"{module}:{function.__qualname__}"


def find(project: Project, name: str) -> Callable[..., Any]:
    module, _, attribute = name.partition(":")
    try:
        function: Callable[..., Any] = getattr(
            importlib.import_module(module, project.package), attribute
        )
    except (ImportError, AttributeError, ValueError):
        raise GiveUp(f"The agent no longer has the function {name}.") from None
    return function
