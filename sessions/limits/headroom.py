"""Spares most model calls the sum of a shared budget, while that is far from used up.

The sum reads each call of the last minute, so on a busy agent it would cost more than the turn.
"""

import time
from dataclasses import dataclass

from sessions.limits.caps import Cap, Usage

# Reservations against one budget take turns at one lock, so no cluster makes them this fast.
_MOST_CALLS_A_SECOND = 10_000
_LONGEST_SECONDS = 1


@dataclass(slots=True)
class _Reading:
    at: float
    free: float
    """Less all that this process has reserved since."""
    dearest_call: float


class Headroom:
    """What each shared budget had free at its latest sum. Only the writer changes it."""

    def __init__(self) -> None:
        self._readings: dict[Cap, _Reading] = {}

    def is_sure(self, cap: Cap, usd: float = 0) -> bool:
        """Whether `usd` fits, even if other nodes have been reserving as fast as they can."""
        if (reading := self._readings.get(cap)) is None:
            return False
        age = time.monotonic() - reading.at
        by_others = max(reading.dearest_call, usd) * age * _MOST_CALLS_A_SECOND
        return age < _LONGEST_SECONDS and reading.free - by_others > usd

    def note(self, usage: Usage, usd: float) -> None:
        """Take a sum that was read under the budget's lock, for a call that may cost `usd`."""
        if usage.cap.is_shared:
            earlier = self._readings.get(usage.cap)
            dearest = max(earlier.dearest_call, usd) if earlier else usd
            free = usage.left - usage.reserved
            self._readings[usage.cap] = _Reading(time.monotonic(), free, dearest)

    def reserve(self, cap: Cap, usd: float) -> None:
        if reading := self._readings.get(cap):
            reading.free -= usd
            reading.dearest_call = max(reading.dearest_call, usd)


headroom = Headroom()
