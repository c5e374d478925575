"""`@case`, which makes a function an eval."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from os import PathLike
from types import FrameType
from typing import Any, TypeVar, overload

from agentserve.sdk.evals.fixtures import read_fixture
from agentserve.sdk.options import Count, Options

Function = TypeVar("Function", bound=Callable[..., Any])

_UNFIT = re.compile(r"[^\w.-]+")
_MAX_NAME_BYTES = 100


class _Settings(Options):
    id: str | None = None
    tags: tuple[str, ...] = ()
    live: bool = False
    timeout_ms: Count | None = None


@dataclass(frozen=True)
class Case:
    """`arguments` follow the trial: the row of a fixture, or nothing."""

    id: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    tags: tuple[str, ...]
    description: str
    live: bool
    timeout_ms: int | None
    file: str
    line: int


# The loader sets it. A case comes with its id and its file still relative to nothing.
declared: ContextVar[list[Case]] = ContextVar("declared")


@overload
def case(function: Function, /) -> Function: ...
@overload
def case(
    *,
    id: str | None = ...,
    tags: Iterable[str] = ...,
    rows: str | PathLike[str] | Iterable[Any] | None = ...,
    live: bool = ...,
    timeout_ms: int | None = ...,
) -> Callable[[Function], Function]: ...
def case(function: Any = None, /, *, rows: Any = None, **options: Any) -> Any:
    """Make an eval of a function that takes a `Trial`, or one for each of `rows`.

    `rows` is a fixture's path, or the rows themselves. `live=True` lets the agent really write.
    """
    if isinstance(options.get("tags"), str):
        options["tags"] = [options["tags"]]
    settings = _Settings(**options)

    def declare(function: Any) -> Any:
        _check_function(function, with_row=rows is not None)
        name = function.__name__ if settings.id is None else _name(settings.id)
        names = [] if name == "test" else [name]
        each = {"": ()} if rows is None else {id: (row,) for id, row in _named(rows).items()}
        file, line = _place()
        for row_id, arguments in each.items():
            declared.get([]).append(
                Case(
                    id="/".join(filter(None, [*names, row_id])),
                    function=function,
                    arguments=arguments,
                    tags=settings.tags,
                    description=(inspect.getdoc(function) or "").partition("\n")[0],
                    live=settings.live,
                    timeout_ms=settings.timeout_ms,
                    file=file,
                    line=line,
                )
            )
        return function

    return declare if function is None else declare(function)


def _check_function(function: Any, with_row: bool) -> None:
    if not inspect.isfunction(function):
        raise TypeError('@case takes its options by name, such as @case(id="paris")')
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__name__} must not yield")
    try:
        inspect.signature(function).bind(*range(1 + with_row))
    except TypeError:
        wanted = "(t: Trial, row)" if with_row else "(t: Trial)"
        raise TypeError(f"{function.__name__} must take {wanted}") from None


def _named(rows: Any) -> dict[str, Any]:
    source = str(rows) if isinstance(rows, str | PathLike) else "rows"
    if isinstance(rows, str | PathLike):
        rows = read_fixture(rows)
    if isinstance(rows, Mapping | str) or not isinstance(rows, Iterable):
        raise ValueError(f"{source} must be a list of rows, not {type(rows).__name__}")
    named: dict[str, Any] = {}
    for number, row in enumerate(rows, 1):
        cells = row.items() if isinstance(row, Mapping) else ()
        given = next((value for key, value in cells if str(key).lower() == "id"), None)
        name = str(number) if given in (None, "") else _name(str(given))
        if name in named:
            raise ValueError(f"{source}: row {number} has the id {name!r}, as an earlier one does")
        named[name] = row
    if not named:
        raise ValueError(f"{source} has no rows")
    return named


def _name(text: str) -> str:
    """An id is typed in a shell and names a recording's file."""
    name = _UNFIT.sub("-", text).strip(".-")
    if not 0 < len(name.encode()) <= _MAX_NAME_BYTES:
        raise ValueError(
            f"{text[:200]!r} cannot be an id, which has 1 to {_MAX_NAME_BYTES} letters and digits"
        )
    return name


def _place() -> tuple[str, int]:
    """The file that is being imported, which a factory of cases may not be in."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)
