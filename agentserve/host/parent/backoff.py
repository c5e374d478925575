"""Delays the next start of a host that fails again and again."""

import time

from agentserve.host.parent.status import HostStatus

# Failures further apart than this are not in a row.
_QUIET_SECONDS = 120
_FREE_FAILURES = 2
# Short, because the agent's healthy tools wait this long.
_LONGEST_START_DELAY = 4.0
_LONGEST_ON_START_DELAY = 60.0


class Backoff:
    """A host that fails with no call to blame may be the victim of its `on_start`. That waits
    longer, while calls go on in a process without it.
    """

    def __init__(self, status: HostStatus) -> None:
        self._status = status
        self._failures = self._without_calls = 0
        self._failed_at = float("-inf")

    def failed(self, *, during_calls: bool) -> None:
        if time.monotonic() - self._failed_at > _QUIET_SECONDS:
            self._failures = self._without_calls = 0
        self._failures += 1
        self._without_calls += not during_calls
        self._failed_at = time.monotonic()
        self._status.failures_in_a_row = self._failures
        if self._failures > _FREE_FAILURES:
            self._status.backs_off_until = time.time() + _QUIET_SECONDS

    @property
    def start_delay(self) -> float:
        return self._left(self._failures, 0.25, _LONGEST_START_DELAY)

    @property
    def on_start_delay(self) -> float:
        return self._left(self._without_calls, 8, _LONGEST_ON_START_DELAY)

    def _left(self, failures: int, first: float, longest: float) -> float:
        if failures <= _FREE_FAILURES:
            return 0
        delay = min(first * 2.0 ** min(failures - _FREE_FAILURES - 1, 10), longest)
        return max(self._failed_at + delay - time.monotonic(), 0)
