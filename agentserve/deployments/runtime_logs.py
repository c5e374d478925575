"""Keeps each agent's latest log lines in the database, where every node's admin can read them."""

import logging
import threading
import time
from collections import deque
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.db import connection, transaction

from agentserve import logs
from agentserve.masking import maskers
from agentserve.text.error_hints import summarise
from agentserve.text.sanitize import clean

if TYPE_CHECKING:
    from agentserve.deployments.models import LogLine

KEPT_LINES = 2000
MAX_LINE_CHARS = 8000

_AGENT_LOGGER = "agentserve.agent."
_BATCH_SECONDS = 0.2
_WRITE_LOCK = 0x6C6F6773

logger = logging.getLogger("agentserve.runtime_logs")


def read(slug: str, after_id: int = 0, limit: int = 200) -> "list[LogLine]":
    """The lines that follow `after_id`, or with 0 the latest ones. The oldest comes first."""
    lines, limit = _model().objects.filter(agent=slug), max(limit, 0)
    if after_id:
        return list(lines.filter(id__gt=after_id).order_by("id")[:limit])
    return list(lines.order_by("-id")[:limit])[::-1]


class Recorder(logging.Handler):
    """Queues an agent's records for a thread that lives only while there are some to store."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: dict[str, deque[dict[str, Any]]] = {}
        self._writer: threading.Thread | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "agentserve.turn" and record.levelno == logging.INFO:
            return  # That a turn ended is in the session's own log.
        try:
            fields = logs.fields_of(record)
            named = record.name.startswith(_AGENT_LOGGER) and record.name.split(".")[2]
            if slug := fields.get("agent") or named:
                self._queue(clean(str(slug))[:100], record, fields)
        except Exception:
            self.handleError(record)

    def _queue(self, slug: str, record: logging.LogRecord, fields: dict[str, object]) -> None:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower()[:12],
            "message": _shortened(clean(maskers.everything.mask(self.format(record)))),
            "session_id": clean(str(fields.get("sessionId", "")))[:40],
            "turn_id": clean(str(fields.get("turnId", "")))[:40],
            "delivery_id": clean(str(fields.get("deliveryId", "")))[:40],
        }
        self._waiting.setdefault(slug, deque(maxlen=KEPT_LINES)).append(line)
        if not (self._writer and self._writer.is_alive()):
            # Not a daemon, so that a process stores its last lines before it exits.
            self._writer = threading.Thread(target=self._drain, name="runtime-logs", daemon=False)
            self._writer.start()

    def _drain(self) -> None:
        while batch := self._next_batch():
            try:
                _store(batch)
            except Exception as error:
                # The server's own log has these lines, and a turn matters more than its log.
                logger.warning("Some runtime log lines were not stored: %s", summarise(error))
                connection.close()
        connection.close()

    def _next_batch(self) -> dict[str, deque[dict[str, Any]]]:
        time.sleep(_BATCH_SECONDS)
        self.acquire()
        try:
            batch, self._waiting = self._waiting, {}
            if not batch:
                self._writer = None
            return batch
        finally:
            self.release()


def _store(batch: dict[str, deque[dict[str, Any]]]) -> None:
    model = _model()
    for slug, lines in batch.items():
        rows = [model(agent=slug, **line) for line in lines]
        with transaction.atomic():
            if connection.vendor == "postgresql":
                # Ids must be committed in order across nodes, or a follower would skip some.
                connection.cursor().execute("SELECT pg_advisory_xact_lock(%s)", [_WRITE_LOCK])
            model.objects.bulk_create(rows)
            own = model.objects.filter(agent=slug)
            newest_dropped = own.order_by("-id").values("id")[KEPT_LINES : KEPT_LINES + 1]
            own.filter(id__lte=newest_dropped).delete()


def _shortened(text: str) -> str:
    """Cut out the middle, because a traceback ends with its cause."""
    if len(text) <= MAX_LINE_CHARS:
        return text
    kept = MAX_LINE_CHARS // 2 - 30
    return f"{text[:kept]}\n[{len(text) - 2 * kept:,} characters left out]\n{text[-kept:]}"


def _model() -> "type[LogLine]":
    # Django sets logging up before models may be imported.
    return apps.get_model("deployments", "LogLine")
