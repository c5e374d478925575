"""Replaces ids, folders and dates in a recording, since they differ between runs."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

DATE = re.compile(
    r"(?<!\d)\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?"
)

_ID = re.compile(
    r"(?<![0-9a-z])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # A UUID,
    r"|[0-9a-f]{12}[47][0-9a-f]{3}[89ab][0-9a-f]{15}"  # one without its dashes,
    r"|(?:ses|turn|call|msg|dlv|rem|file)_[0-9a-f]{20,32})(?![0-9a-z])",  # and the server's own.
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"(\{\{(?:id|path|ignored):\d+\}\})")
# A tool reads the clock some time before the model is asked.
_CLOCK_SLACK = timedelta(minutes=10)


def rewrite(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): rewrite(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [rewrite(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


class Placeholders:
    """Puts `{{id:1}}` for what changes in one session's requests, and fills that in in replies.

    Each occurrence has its own number, so two values that happen to be equal change nothing.
    """

    def __init__(self, folders: Sequence[str], ignored: Sequence[str]) -> None:
        longest_first = sorted(folders, key=len, reverse=True)
        self._patterns = [("path", re.compile(rf"{re.escape(f)}(?![\w-])")) for f in longest_first]
        self._patterns += [*(("ignored", re.compile(each)) for each in ignored), ("id", _ID)]
        self._counts: Counter[str] = Counter()
        self._values: dict[str, str] = {}
        self._by_value: dict[str, str] = {}
        self._dates: dict[str, str] = {}

    def in_request(self, text: str) -> str:
        return self._replace(text, self._new_placeholder)

    def in_reply(self, text: str) -> str:
        """A value that the model made up, and was not sent, stays as it is."""
        return self._replace(text, lambda kind, value: self._by_value.get(value, value))

    def fill(self, text: str) -> str:
        text = DATE.sub(lambda found: self._dates.get(found[0], found[0]), text)
        return _PLACEHOLDER.sub(lambda found: self._values.get(found[0], found[0]), text)

    def restore_dates(self, text: str, recorded: str, then: datetime | None) -> str:
        """Give `text` the recorded dates, where they have moved just as far as the clock has."""
        old_dates, now = iter(DATE.findall(recorded)), datetime.now().astimezone()

        def restore_dates(found: re.Match[str]) -> str:
            old, new = next(old_dates, ""), found[0]
            if not (then and old != new and _moved_with_clock(old, new, then, now)):
                return new
            self._dates |= {old[:10]: new[:10], old: new}
            return old

        return DATE.sub(restore_dates, text)

    def _new_placeholder(self, kind: str, value: str) -> str:
        self._counts[kind] += 1
        placeholder = f"{{{{{kind}:{self._counts[kind]}}}}}"
        self._values[placeholder] = value
        self._by_value.setdefault(value, placeholder)
        return placeholder

    def _replace(self, text: str, placeholder: Callable[[str, str], str]) -> str:
        for kind, pattern in self._patterns:
            pieces = _PLACEHOLDER.split(text)  # No pattern may match inside a placeholder.
            pieces[::2] = [
                pattern.sub(lambda found: found[0] and placeholder(kind, found[0]), piece)  # noqa: B023
                for piece in pieces[::2]
            ]
            text = "".join(pieces)
        return text


def _moved_with_clock(old: str, new: str, then: datetime, now: datetime) -> bool:
    try:
        before, after = datetime.fromisoformat(old), datetime.fromisoformat(new)
        moved, then = after - before, then if then.tzinfo else then.astimezone()
    except (ValueError, TypeError):
        return False
    days = {a - b for zone in (None, UTC) for a in _days(now, zone) for b in _days(then, zone)}
    if len(old) == len(new) == len("2026-01-31"):
        return moved in days
    # A time with no zone was read from a wall clock, which may be another machine's.
    passed = {now - then, now.replace(tzinfo=None) - then.replace(tzinfo=None)}
    return moved in days or any(abs(moved - each) <= _CLOCK_SLACK for each in passed)


def _days(moment: datetime, zone: tzinfo | None) -> set[date]:
    """What a tool may have taken for today. With no `zone`, it is the moment's own."""
    local = moment.astimezone(zone) if zone else moment
    return {local.date(), (local - _CLOCK_SLACK).date()}
