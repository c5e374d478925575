"""All that the CLI prints goes through here, so that outside text cannot drive the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from agentserve.text.sanitize import visible_json

# Controls other than tab and newline, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

as_json = visible_json


class CliError(Exception):
    """Ends the command with a message and no traceback."""

    exit_code = 1


class UsageError(CliError):
    exit_code = 2


def escape_controls(text: str) -> str:
    """Spell out each character that a terminal would interpret."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "", end: str = "\n") -> None:
    """Print a result."""
    print(escape_controls(text), end=end, flush=True)


def note(text: str = "", end: str = "\n") -> None:
    """Print progress, a prompt or an error."""
    print(escape_controls(text), end=end, file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    say(as_json(value, indent=2))


def say_result(value: Any, text: str, json: bool) -> None:
    """Print `value` under --json, and else `text`."""
    if json:
        say_json(value)
    else:
        say(text)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print one line a row. Nothing is cut or wrapped, so an id can always be copied."""
    lines = [
        [escape_controls(re.sub("[\r\n\t]", " ", str(c))) for c in row] for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(map(str.ljust, line, widths)).rstrip())


def say_listing(
    value: Any, header: Sequence[str], rows: Iterable[Sequence[object]], empty: str, json: bool
) -> None:
    """Print `value` under --json, and else a table, or `empty` if it would have no rows."""
    if not json and (found := list(rows)):
        say_table(header, found)
    else:
        say_result(value, empty, json)


def shorten(text: str, length: int = 200) -> str:
    return text if len(text) <= length else f"{text[:length]}... ({len(text):,} characters)"


def to_the_second(time: str | None) -> str:
    """One of the API's times, which are in UTC, without its fraction of a second."""
    return f"{time[:19]}Z" if time else ""


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:.6f}"
