"""What a process and its descendants use."""

import ctypes
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from benchmarks.compare.model import Json

_LIBC = ctypes.CDLL(None)


def total(root: psutil.Process, amount: Callable[[psutil.Process], float]) -> float:
    amounts = []
    with suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                amounts.append(amount(process))
    return sum(amounts)


def cpu_seconds(root: psutil.Process) -> float:
    """User and system time, with that of the children that have ended."""
    return total(root, lambda process: _own_seconds(process) + sum(process.cpu_times()[2:4]))


def _own_seconds(process: psutil.Process) -> float:
    """From its CPU clock, because /proc counts in steps of 10 ms, which is most of a turn."""
    clock = ctypes.c_int()
    with suppress(OSError, AttributeError):  # It has ended, or the system has no such clock.
        if _LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)) == 0:
            return time.clock_gettime(clock.value)
    return sum(process.cpu_times()[:2])


def machine_cpu_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq + times.steal


def footprint(root: psutil.Process) -> Json:
    """RSS counts a shared page once for each process, and PSS divides it among them."""
    return {
        "rss_mb": total(root, lambda process: process.memory_info().rss) / 1e6,
        "pss_mb": total(root, lambda process: process.memory_full_info().pss) / 1e6,
        "threads": total(root, psutil.Process.num_threads),
        "processes": total(root, lambda _: 1),
    }
