"""Keeps one pipeline for each `Export` in use, through reloads and changes of a secret."""

import logging
import threading
from typing import TYPE_CHECKING

from agentserve.catalog import catalog
from agentserve.loader import Project
from agentserve.loader.declarations.telemetry import Export

if TYPE_CHECKING:
    from agentserve.telemetry.pipeline import Pipeline

logger = logging.getLogger("agentserve.telemetry")


class Pipelines:
    def __init__(self) -> None:
        self._open: dict[Export, Pipeline | None] = {}
        self._changing = threading.Lock()

    def of(self, slug: str) -> "Pipeline | None":
        """An agent's present pipeline. The first takes a moment, to import the SDK."""
        mount = catalog.mounts.get(slug)
        export = _export(mount.project if mount else None)
        if export is None:
            return None
        with self._changing:
            if export not in self._open:
                self._close(self._open.keys() - map(_export, catalog.projects().values()))
                self._open[export] = _build(slug, export)
            return self._open[export]

    def open_all(self) -> None:
        for slug in catalog.mounts:
            self.of(slug)

    def close_all(self) -> list[threading.Thread]:
        with self._changing:
            return self._close(set(self._open))

    def _close(self, exports: set[Export]) -> list[threading.Thread]:
        closed = [self._open.pop(export) for export in exports]
        return [thread for each in closed if each for thread in each.close()]


def _export(project: Project | None) -> Export | None:
    return project.telemetry.filled(project.secrets) if project and project.telemetry else None


def _build(slug: str, export: Export) -> "Pipeline | None":
    try:
        from agentserve.telemetry.pipeline import Pipeline

        return Pipeline(export)
    except Exception as error:  # The SDK refuses some values of its own variables.
        message = "No telemetry is sent. Check the OTEL_* variables: %s"
        logger.error(message, error, extra={"agent": slug})
        return None


pipelines = Pipelines()
