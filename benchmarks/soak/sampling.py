"""Reads what the server holds, and what else the machine was doing, at intervals."""

import os
import time

from benchmarks.compare import usage
from benchmarks.compare.launch import Running
from benchmarks.compare.load import percentile
from benchmarks.compare.model import Json
from benchmarks.soak.traffic import Traffic


class Sampler:
    def __init__(self, server: Running, model: Running, traffic: Traffic) -> None:
        self._server, self._model, self._traffic = server, model, traffic
        self._before = self._clocks()
        self._began = self._before[0]

    def take(self) -> Json:
        """Rates and latencies are of the time since the last sample."""
        now, tally = self._clocks(), self._traffic.take_tally()
        seconds, server, model, client, machine = (
            later - earlier for earlier, later in zip(self._before, now, strict=True)
        )
        self._before = now
        sample = {
            "minute": (now[0] - self._began) / 60,
            **self._server.footprint(),
            "open_files": usage.total(self._server.process, lambda process: process.num_fds()),
            "under_way": self._traffic.under_way,
            "turns_per_s": tally.done.total() / seconds,
            "server_cores": server / seconds,
            "model_cores": model / seconds,
            "client_cores": client / seconds,
            "other_cores": max(0, machine - server - model - client) / seconds,
            "load_average": os.getloadavg()[0],
        }
        if tally.turn_ms:
            sample |= {
                "cpu_ms": server * 1000 / tally.done.total(),
                "first_text_ms": percentile(tally.first_text_ms, 0.5),
                "first_text_p95_ms": percentile(tally.first_text_ms, 0.95),
                "turn_p95_ms": percentile(tally.turn_ms, 0.95),
            }
        rounded = {name: round(value, 3) for name, value in sample.items()}
        return rounded | {"done": dict(tally.done), "errors": dict(tally.errors)}

    def _clocks(self) -> tuple[float, ...]:
        server, model = (usage.cpu_seconds(each.process) for each in (self._server, self._model))
        return time.perf_counter(), server, model, time.process_time(), usage.machine_cpu_seconds()
