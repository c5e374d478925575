"""Reports the progress of a model's download or conversion."""

from collections.abc import Callable
from time import monotonic

Say = Callable[[str], None]

_SECONDS_BETWEEN_REPORTS = 3


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


class ByteProgress:
    """Counts bytes, and says how far the job is every few seconds."""

    def __init__(self, job: str, total: int, say: Say) -> None:
        self._job, self._total, self._say = job, total, say
        self._done = 0.0
        self._reported = monotonic()

    def advance(self, count: float) -> None:
        self._done += count
        if monotonic() - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self._reported = monotonic()
            self._say(f"{self._job}: {self._done / self._total:.0%} of {size(self._total)}.")
