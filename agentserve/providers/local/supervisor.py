"""Keeps one child process for each local model, and lets any number of callers wait for it.

Threads read the child, not tasks, so that it outlives a cancelled caller and that caller's loop.
"""

import asyncio
import json
import logging
import secrets
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from agentserve import logs
from agentserve.providers.local import sources

log = logging.getLogger("agentserve.local")

# Progress, or None once the child has either begun to serve or failed.
Listener = Callable[[str | None], None]


class ModelProcess:
    def __init__(self, name: str, source: sources.Source) -> None:
        self.key = secrets.token_urlsafe(32)
        self.url: str | None = None
        self.failure: str | None = None
        self._source = source
        self._lock = threading.Lock()
        self._listeners: list[Listener] = []
        self._notices: list[str] = []
        self._last_errors: deque[str] = deque(maxlen=4)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "agentserve.providers.local.child"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                # Ctrl-C is for the server alone, which may still have turns to finish.
                start_new_session=True,
            )
        except OSError as error:
            raise sources.unavailable(f"Cannot start a process for {source}: {error}") from error
        threading.Thread(target=self._follow, args=[name], name="local-model", daemon=True).start()

    @property
    def usable(self) -> bool:
        return self.failure is None and self._process.poll() is None

    async def wait(self, notify: Callable[[str], object]) -> None:
        inbox: asyncio.Queue[str | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def listener(text: str | None) -> None:
            loop.call_soon_threadsafe(inbox.put_nowait, text)

        with self._lock:
            if self.url or self.failure:
                return
            # A caller that joins late is told the download's size, then its progress.
            for text in self._notices[:1] + self._notices[1:][-1:]:
                inbox.put_nowait(text)
            self._listeners.append(listener)
        try:
            while (notice := await inbox.get()) is not None:
                notify(notice)
        finally:
            with self._lock:
                self._listeners.remove(listener)

    def _follow(self, name: str) -> None:
        process = self._process
        assert process.stdin and process.stdout
        errors = threading.Thread(target=self._read_stderr, name="local-model", daemon=True)
        errors.start()
        # The child's input stays open: its end is how the child learns that we are gone.
        with suppress(BrokenPipeError), process:
            print(json.dumps({"name": name, "key": self.key}), file=process.stdin, flush=True)
            for line in process.stdout:
                self._on_message(*json.loads(line))
            process.wait()
            errors.join()
        if self.failure is None:
            self._on_message("failure", self._explain_exit())

    def _read_stderr(self) -> None:
        assert self._process.stderr
        for line in self._process.stderr:
            if text := line.strip():
                log.debug("%s", text)
                self._last_errors.append(text)

    def _explain_exit(self) -> str:
        return (
            f"llama.cpp stopped on {self._source} (exit status {self._process.returncode}). Check "
            f"that the model is whole and fits in memory. {' '.join(self._last_errors)}"
        ).strip()

    def _on_message(self, kind: str, text: str) -> None:
        with self._lock:
            if kind == "notice":
                log.info("%s", text)
                self._notices.append(text)
            elif kind == "url":
                log.info("%s is ready.", self._source)
                self.url = text
            else:
                log.error("%s", text)
                self.failure = text
            for listener in self._listeners:
                # Raised if a caller's loop was closed under it.
                with suppress(RuntimeError):
                    listener(text if kind == "notice" else None)


_children: dict[sources.Source, ModelProcess] = {}
_children_lock = threading.Lock()


def copies_warning() -> str:
    return (
        "Each worker loads its own copy of a local model, and the copies compete for memory and "
        "cores. Drop --workers, or run the model in a server of its own and use a `chat:` model."
    )


async def reach(name: str, notify: Callable[[str], object]) -> tuple[str, str]:
    source = sources.parse(name)
    with _children_lock:
        child = _children.get(source)
        if child is None or not child.usable:
            sources.require_extra()
            if logs.worker:
                log.warning("%s", copies_warning())
            child = _children[source] = ModelProcess(name, source)
    await child.wait(notify)
    if child.failure:
        raise sources.unavailable(child.failure)
    return f"{child.url}/v1", child.key
