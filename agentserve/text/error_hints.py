"""Helpers for error messages: "did you mean" hints, and short summaries of exceptions."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from pydantic_core import ErrorDetails, ValidationError

_MOST_FAULTS = 10_000


def nearest(name: str, known: Iterable[str]) -> str | None:
    by_lower = {each.lower(): each for each in known}
    matches = get_close_matches(name[:100].lower(), by_lower, n=1)
    return by_lower[matches[0]] if matches else None


def hint(name: str, known: Iterable[str]) -> str:
    known = list(known)
    if match := nearest(name, known):
        return f"did you mean {match!r}?"
    return f"choose from: {', '.join(known)}" if known else "there are none"


def unseen(text: str, line: int) -> str:
    """What to add to a syntax error that a no-break space may have caused, or nothing."""
    # A parser may notice it only on the next line.
    for number, each in enumerate(text.split("\n"), 1):
        if number in (line - 1, line) and "\xa0" in each:
            return f"; line {number} has a no-break space, so retype its spaces"
    return ""


def reason(error: ErrorDetails, fields: Sequence[str] = ()) -> str:
    """Why a value was refused. `fields` are the names allowed at the top level."""
    if error["type"] == "extra_forbidden":
        if len(error["loc"]) > 1:
            return "unknown field"
        return f"unknown field; {hint(str(error['loc'][0]), fields)}"
    if error["type"] in ("list_type", "tuple_type") and isinstance(error.get("input"), str):
        return 'write a list, even for one item: ["..."]'
    return error["msg"].removeprefix("Value error, ")


def explain(error: ErrorDetails, fields: Sequence[str] = ()) -> str:
    path = ".".join(str(part)[:100] for part in error["loc"])
    return f"{path}: {reason(error, fields)}" if path else reason(error, fields)


def first_faults(error: ValidationError) -> list[ErrorDetails]:
    """pydantic describes all faults or none, and a million take seconds and a gigabyte."""
    return error.errors()[:10] if error.error_count() <= _MOST_FAULTS else []


def too_many_faults(error: ValidationError) -> str:
    """What to say where `first_faults` gives none."""
    return f"{error.error_count():,} values do not fit. Send a part of the body to see why."


def summarise(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
