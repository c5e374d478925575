"""When a schedule fires: a cron expression, read on the clock of a time zone."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache, partial
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field

from agentserve.text.error_hints import nearest

MAX_CRON_CHARS = 500

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_DAYS = "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY"
# For each field, its values in order and their names.
_FIELDS = [
    (range(60), ""),
    (range(24), ""),
    (range(1, 32), ""),
    (range(1, 13), _MONTHS),
    (range(7), _DAYS),
]
_RANGE = re.compile(r"([0-9]{1,2})-([0-9]{1,2})(?:/([1-9][0-9]?))?")
_SHAPE = "write minute, hour, day of month, month and day of week, like 0 9 * * 1-5"


@dataclass(frozen=True, slots=True)
class Timing:
    """Slots are instants in UTC."""

    cron: str
    timezone: str

    def after(self, instant: datetime) -> datetime:
        from cronsim import CronSim

        slots = CronSim(_standard(self.cron), instant.astimezone(ZoneInfo(self.timezone)))
        # In the hour that autumn repeats, cronsim may begin with a slot of its first passing.
        return next(utc for slot in slots if (utc := slot.astimezone(UTC)) > instant)

    def latest(self, first: datetime, now: datetime) -> datetime:
        """The last slot up to `now`, given an earlier one. It skips most of a long gap."""
        slot, span = first, timedelta(minutes=1)
        while now - span > first and slot == first:
            if (found := self.after(now - span)) <= now:
                slot = found
            span *= 8
        while (following := self.after(slot)) <= now:
            slot = following
        return slot

    def in_words(self) -> str:
        from cronsim import CronSim

        return CronSim(_standard(self.cron), datetime.now(UTC)).explain()


@lru_cache(maxsize=1024)
def _standard(cron: str) -> str:
    """The same times without what cronsim refuses: whole names, `?` and ranges that wrap around."""
    fields = []
    for field, (values, names) in zip(cron.upper().split(), _FIELDS, strict=True):
        numbered = re.sub(r"[A-Z]{3,}", partial(_number, names.split(), values), field)
        terms = ["*"] if field == "?" else numbered.split(",")
        fields.append(",".join(_unwrapped(term, values) for term in terms))
    return " ".join(fields)


def _number(names: list[str], values: range, word: re.Match[str]) -> str:
    found = (str(values[at]) for at, name in enumerate(names) if name.startswith(word[0]))
    return next(found, word[0])


def _unwrapped(term: str, values: range) -> str:
    """A range such as 22-2 or SAT-SUN runs to the field's end, and on from its start."""
    if not (span := _RANGE.fullmatch(term)):
        return term
    first, last = int(span[1]), int(span[2])
    # Sunday is 7 as well as 0.
    highest = 7 if values == range(7) else values[-1]
    if not values[0] <= last < first <= highest:
        return term
    around = [*range(first, values.stop), *range(values.start, last + 1)]
    return ",".join(map(str, around[:: int(span[3] or 1)]))


def _check_cron(text: str) -> str:
    from cronsim import CronSim, CronSimError

    cron = " ".join(text.split())
    cron = _NICKNAMES.get(cron.lower(), cron)
    # A sixth field means seconds to some and years to others.
    if len(cron.split()) != 5:
        raise ValueError(f"{text!r} does not have five fields; {_SHAPE}")
    try:
        next(CronSim(_standard(cron), datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(f"{text!r} has a {str(error).lower()}; {_SHAPE}") from None
    except StopIteration:
        raise ValueError(f"{text!r} matches no day; check the days and the month") from None
    return cron


def _check_zone(text: str) -> str:
    name = text.strip()
    if name.upper() == "UTC":
        return "UTC"
    if known := _zones().get(name.lower()):
        return known
    cities = {zone.rpartition("/")[2]: zone for zone in _zones().values() if "Etc/" not in zone}
    match = nearest(name, _zones().values()) if "/" in name else cities.get(name.title())
    advice = f"did you mean {match!r}?" if match else "write an IANA name, like Europe/Berlin"
    raise ValueError(f"{text!r} is not a time zone; {advice}")


@cache
def _zones() -> dict[str, str]:
    # `localtime` would differ from one node to the next.
    return {zone.lower(): zone for zone in sorted(available_timezones() - {"localtime"})}


Cron = Annotated[str, Field(max_length=MAX_CRON_CHARS), AfterValidator(_check_cron)]
Zone = Annotated[str, Field(max_length=100), AfterValidator(_check_zone)]
