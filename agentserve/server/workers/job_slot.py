"""Keeps the slot of worker 1, which runs the jobs, for the supervisor's next start.

A rolling restart moves that worker to another slot, and so to another id. The jobs that a crash
cuts off start again at once only if a worker comes back under the id that held them.
"""

from contextlib import suppress
from pathlib import Path

from agentserve import state
from agentserve.config import get_config


def remember(slot: int) -> None:
    with suppress(OSError):  # Without it, those jobs start again after their timeout.
        _file().parent.mkdir(exist_ok=True)
        _file().write_text(str(slot))


def recall() -> int | None:
    with suppress(OSError, ValueError):
        return int(_file().read_text())
    return None


def _file() -> Path:
    return get_config().state / "cache" / f"job-slot-{state.slot()}"
