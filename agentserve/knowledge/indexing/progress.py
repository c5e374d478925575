"""Records how far an indexing job is, and says when the job must stop."""

import time

from agentserve.knowledge.models import Collection

_SLICE_SECONDS = 60
_REPORT_SECONDS = 0.5


class OutOfTime(Exception):
    """The job has had its share of a worker, and another goes on from here."""


class Superseded(Exception):
    """Nothing needs the collection any more."""


class IndexingError(Exception):
    """Its message says what stops the work. The job is tried again later."""


class Progress:
    def __init__(self, collection: Collection) -> None:
        self.row = Collection.objects.filter(id=collection.id)
        self._reported = self._began = time.monotonic()

    def begin(self, done: int, total: int) -> None:
        self._done = done
        self.save(done=done, total=total)

    def advance(self, count: int) -> None:
        self._done += count
        if (now := time.monotonic()) - self._reported > _REPORT_SECONDS:
            self._reported = now
            self.save(done=self._done)
        if now - self._began > _SLICE_SECONDS:
            raise OutOfTime

    def save(self, **fields: object) -> None:
        if not self.row.update(**fields):
            raise Superseded
