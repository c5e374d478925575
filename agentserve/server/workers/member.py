"""A worker's end: it serves the connections that the supervisor passes, and leaves gently."""

import asyncio
import socket
import time
from collections.abc import Callable
from typing import Any, Self

from agentserve import node_health, state
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.server.workers.wire import STATUS_SECONDS, Assignment, Status, Wire
from agentserve.telemetry import prometheus
from agentserve.web.daphne import BoundedServer
from sessions.log import redis_notifications
from sessions.log.fanout import fanout
from sessions.turns.runner import runner

_GATHER_SECONDS = 10
_HINT_SECONDS = 0.01
_RETIRING_SECONDS = 0.02


class Member:
    def __init__(self, server: BoundedServer, stop: asyncio.Event, wire: Wire) -> None:
        self._server, self._stop, self._wire = server, stop, wire
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._hints: list[tuple[str, Any]] = []
        self._hints_sent_at = 0.0
        self._gathered: asyncio.Future[Any] | None = None
        self._others_serve = True
        self._received = 0

    @classmethod
    async def open(cls, server: BoundedServer, stop: asyncio.Event, assignment: Assignment) -> Self:
        connections = socket.socket(fileno=assignment["connections"])
        messages = socket.socket(fileno=assignment["messages"])
        return cls(server, stop, await Wire.open(connections, messages))

    def join(self, listeners: redis_notifications.Listeners) -> None:
        """Tell the supervisor that this worker is ready."""
        self._listeners = listeners
        self._in_background(self._follow)
        self._in_background(self._report_status)
        self._loop.add_reader(self._wire.connections, self._adopt)

    def stop_accepting(self) -> None:
        self._wire.send("leaving")
        self._adopt()
        self._server.start_draining(self._wire.send_connection if self._others_serve else None)

    def leave(self) -> None:
        self._flush_hints()
        for task in self._tasks:
            task.cancel()

    def _adopt(self) -> None:
        for connection in self._wire.arrived_connections():
            self._received += 1
            with connection:
                self._server.adopt(connection)

    async def _follow(self) -> None:
        async for kind, payload in self._wire.messages():
            if kind == "hints":
                for topic, hint in payload:
                    if listener := self._listeners.get(topic):
                        listener(hint)
            elif kind == "report":
                self._in_background(self._report_metrics)
            elif kind == "gathered" and self._gathered and not self._gathered.done():
                self._gathered.set_result(payload)
            elif kind == "retire":
                self._in_background(self._retire)
            elif kind == "stop":
                self._stop_with_the_others()
        self._stop_with_the_others()  # The kernel closes the socket however the supervisor ends.

    def _stop_with_the_others(self) -> None:
        self._others_serve = False
        self._stop.set()

    async def _retire(self) -> None:
        """Take no new turns, and let what is under way finish. A plain stop gives up replies."""
        node_health.retiring.set()
        self.stop_accepting()
        deadline = time.monotonic() + get_config().shutdown_grace_seconds
        while time.monotonic() < deadline and not self._stop.is_set():
            if not self._server.release_idle() and not runner.held and fanout.is_at_rest():
                break
            await asyncio.sleep(_RETIRING_SECONDS)
        self._stop.set()
        while True:  # A connection whose stream ends must not bring a stopping node more requests.
            await asyncio.sleep(_RETIRING_SECONDS)
            self._server.release_idle()

    async def _report_status(self) -> None:
        while True:
            broken = [slug for slug, it in catalog.mounts.items() if it.problems and not it.project]
            problems = [f"The agent {slug} does not load." for slug in broken]
            problems += [f"It lacks the cluster's {topic}." for topic in node_health.faults]
            count, slot = self._server.count_adopted(), state.slot()
            status = Status(
                connections=count, received=self._received, slot=slot, problems=problems
            )
            self._wire.send("status", status)
            await asyncio.sleep(STATUS_SECONDS)

    def send_hint(self, topic: str, payload: Any) -> None:
        """Any thread may call this."""
        self._loop.call_soon_threadsafe(self._add_hint, topic, payload)

    def _add_hint(self, topic: str, payload: Any) -> None:
        """The first goes at once. Those that follow closely go together, since each wakes all."""
        if not self._hints:
            wait = self._hints_sent_at + _HINT_SECONDS - time.monotonic()
            self._loop.call_later(max(wait, 0), self._flush_hints)
        self._hints.append((topic, payload))

    def _flush_hints(self) -> None:
        self._wire.send("hints", self._hints)
        self._hints, self._hints_sent_at = [], time.monotonic()

    async def _report_metrics(self) -> None:
        # Not on the request threads, which may all be waiting for this.
        self._wire.send("metrics", await asyncio.to_thread(prometheus.export_own))

    def gather_metrics(self) -> prometheus.ByWorker:
        """Return every worker's metrics. A request thread calls this."""

        async def ask() -> Any:
            if self._gathered is None or self._gathered.done():
                self._gathered = self._loop.create_future()
                self._wire.send("gather")
            return await asyncio.shield(self._gathered)

        return dict(asyncio.run_coroutine_threadsafe(ask(), self._loop).result(_GATHER_SECONDS))

    def _in_background(self, work: Callable[[], Any]) -> None:
        self._tasks.add(task := asyncio.create_task(work()))
        task.add_done_callback(self._tasks.discard)
