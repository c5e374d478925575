"""Adds up what a process and all of its descendants use."""

from contextlib import suppress


class TreeUsage:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._own_cpu: dict[tuple[int, float], float] = {}
        self.pids: list[int] = []
        self.memory_bytes = 0
        self.cpu_seconds = 0.0

    def measure(self) -> None:
        """It reads every process of the machine, so it belongs in a thread."""
        import psutil

        pids, memory, with_ended = [], 0, 0.0
        with suppress(psutil.Error):
            top = psutil.Process(self._pid)
            # Parents come first, so a child that ends meanwhile is not counted twice.
            for process in (top, *top.children(recursive=True)):
                with suppress(psutil.Error), process.oneshot():
                    cpu = process.cpu_times()
                    self._own_cpu[process.pid, process.create_time()] = cpu.user + cpu.system
                    with_ended += cpu.user + cpu.system + cpu.children_user + cpu.children_system
                    pids.append(process.pid)
                    memory += process.memory_info().rss
        self.pids, self.memory_bytes = pids, memory
        # The kernel adds an ended child's time to its parent's only if the parent waited for it.
        self.cpu_seconds = max(with_ended, sum(self._own_cpu.values()))
