"""`ctx.reminders`: messages that wake a conversation later."""

import hashlib
import json
import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Protocol

from agentserve.masking.maskers import mask
from agentserve.sdk.sync_bridge import SyncWrapper, blocking
from agentserve.text.sanitize import clean

MAX_MESSAGE_CHARS = 10_000
MAX_DAYS = 3660

_LONGEST = timedelta(days=MAX_DAYS)
# For a time that was still ahead when it was worked out.
_GRACE = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class Reminder:
    id: str
    message: str
    at: datetime


@dataclass(frozen=True, slots=True)
class ReminderRequest:
    """A reminder that is asked for. Two of a conversation with the same `origin` are one."""

    message: str
    at: datetime
    origin: str

    @classmethod
    def of(
        cls, message: str, at: datetime | None, after: timedelta | float | None, *origin: object
    ) -> "ReminderRequest":
        if not (isinstance(message, str) and message.strip()):
            raise ValueError("message: Write what the reminder should say.")
        if len(message) > MAX_MESSAGE_CHARS:
            raise ValueError(f"message: The limit is {MAX_MESSAGE_CHARS:,} characters.")
        digest = hashlib.sha256(json.dumps(origin).encode()).hexdigest()
        return cls(clean(message), _due(at, after), digest)

    def check_ahead(self) -> None:
        """Only a new one must be: after a crash, the same request may come again too late."""
        now = datetime.now(UTC)
        if self.at < now - _GRACE:
            raise ValueError(f"at: That is in the past. It is now {stamp(now)}.")


def stamp(instant: datetime) -> str:
    return f"{instant.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _due(at: datetime | None, after: timedelta | float | None) -> datetime:
    now = datetime.now(UTC)
    if (at is None) == (after is None):
        raise ValueError("Give either a time or a delay.")
    if after is not None:
        seconds = after.total_seconds() if isinstance(after, timedelta) else after
        if not 0 <= seconds <= _LONGEST.total_seconds():
            raise ValueError(f"The delay must be between 0 and {MAX_DAYS:,} days.")
        return now + timedelta(seconds=seconds)
    if not isinstance(at, datetime) or at.utcoffset() is None:
        raise ValueError("at: Give a date and time with a time zone.")
    if abs(at - now) > _LONGEST:
        raise ValueError(f"at: That is over {MAX_DAYS:,} days away. It is now {stamp(now)}.")
    return at.astimezone(UTC)


class ReminderStore(Protocol):
    """One agent's reminders. Each method raises ValueError for a session that can have none."""

    async def add(self, session_id: str | None, request: ReminderRequest) -> Reminder: ...

    async def pending(self, session_id: str | None) -> list[Reminder]: ...

    async def cancel(self, session_id: str | None, reminder_id: str) -> bool: ...


class UnfiredStore:
    """The store of a `Context` that no server made."""

    def __init__(self) -> None:
        self._made: dict[str | None, dict[str, Reminder]] = {}

    async def add(self, session_id: str | None, request: ReminderRequest) -> Reminder:
        made = self._made.setdefault(session_id, {})
        if request.origin not in made:
            request.check_ahead()
            made[request.origin] = Reminder(f"rem_{uuid.uuid4().hex}", request.message, request.at)
        return made[request.origin]

    async def pending(self, session_id: str | None) -> list[Reminder]:
        return sorted(self._made.get(session_id, {}).values(), key=lambda each: each.at)

    async def cancel(self, session_id: str | None, reminder_id: str) -> bool:
        made = self._made.get(session_id, {})
        return any(made.pop(key) for key, each in list(made.items()) if each.id == reminder_id)


class Reminders:
    """One conversation's reminders."""

    def __init__(self, store: ReminderStore, session_id: str | None, call_id: str) -> None:
        self.store = store
        self._session_id = session_id
        self._call_id = call_id
        self._asked: Counter[tuple[str | None, str]] = Counter()

    def for_session(self, session_id: str) -> "Reminders":
        """Those of another conversation of this agent."""
        other = Reminders(self.store, session_id, self._call_id)
        other._asked = self._asked
        return other

    async def create(
        self,
        message: str,
        *,
        at: datetime | None = None,
        after: timedelta | float | None = None,
        idempotency_key: str | None = None,
    ) -> Reminder:
        """Send `message` to the conversation at a time, or after a delay in seconds.

        A call that runs again after a crash gets the reminders that it made the first time.
        """
        asked = self._session_id, str(message)
        self._asked[asked] += 1
        origin = idempotency_key or (self._call_id, asked[1], self._asked[asked])
        request = ReminderRequest.of(mask(message), at, after, origin)
        return await self.store.add(self._session_id, request)

    async def cancel(self, reminder_id: str) -> bool:
        """Return whether it was pending."""
        return await self.store.cancel(self._session_id, clean(str(reminder_id)))

    async def list(self) -> list[Reminder]:
        """The pending ones, the soonest first."""
        return await self.store.pending(self._session_id)


class SyncReminders(SyncWrapper[Reminders]):
    """The methods of `ctx.reminders`, blocking."""

    create = blocking(Reminders.create)
    cancel = blocking(Reminders.cancel)
    list = blocking(Reminders.list)

    def for_session(self, session_id: str) -> "SyncReminders":
        return SyncReminders(self._wrapped.for_session(session_id), self._wait)
