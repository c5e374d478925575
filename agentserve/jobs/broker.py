"""django-q2's database queue, with the name of the node on each job that it takes.

Without the name, a job that a crash cut off would wait out `retry`, which is a day.
"""

import time
from datetime import datetime, timedelta
from typing import Any, NoReturn

from django.db import close_old_connections
from django.db.models import QuerySet, Value
from django.db.models.functions import Replace
from django.utils import timezone
from django_q.brokers.orm import ORM
from django_q.conf import Conf
from django_q.models import OrmQ
from django_q.signing import BadSignature, SignedPackage

from agentserve.config import get_config
from agentserve.jobs import name_of, queue_names
from agentserve.web.polled_query import PolledQuery

_MOST_STARTS = 5
_MARGIN_SECONDS = 60


@PolledQuery
def _any_job(now: datetime) -> QuerySet[Any, Any]:
    jobs: QuerySet[Any, Any] = OrmQ.objects.values("pk")[:1]
    return jobs


class NodeBroker(ORM):  # type: ignore[misc]
    def __init__(self, node: str) -> None:
        super().__init__()
        self._holder = f"@{node}"

    @staticmethod
    def get_connection(list_key: str | None = None) -> Any:
        """django-q2's own connects at once, and the supervisor makes its broker on the loop."""
        return OrmQ.objects

    def due(self) -> QuerySet[Any]:
        """This node's share of the jobs that nobody has, or has had long past their timeout."""
        jobs: QuerySet[Any] = OrmQ.objects.filter(lock__lte=timezone.now())
        return jobs.filter(queue_names.shared()).order_by("id")

    def held(self) -> QuerySet[Any]:
        jobs: QuerySet[Any] = OrmQ.objects.filter(key__endswith=self._holder)
        return jobs.filter(lock__gt=timezone.now())

    def is_empty(self) -> bool:
        """Whether no node has any job, which is quicker to ask than what this one has."""
        return not _any_job()

    def hand_back(self) -> None:
        if self.held().exists():  # On SQLite even an update of nothing waits for the write lock.
            self.held().update(key=Replace("key", Value(self._holder)), lock=timezone.now())

    def dequeue(self) -> list[tuple[int, str]]:
        """Take a job only when a worker is free, so that its time does not run out in a queue."""
        close_old_connections()
        job = self.due().first()
        if job is None or self.held().count() >= get_config().job_workers:
            time.sleep(Conf.POLL)
            return []
        try:
            task = SignedPackage.loads(job.payload)
        except BadSignature:
            return [(job.id, job.payload)]  # The cluster logs it and drops it.
        task["starts"] = task.get("starts", 0) + 1
        if task["starts"] == _MOST_STARTS + 1:
            task |= {"func": name_of(give_up), "args": (task["func"],), "kwargs": {}}
        payload = SignedPackage.dumps(task)
        lease = timedelta(seconds=task.get("timeout", Conf.TIMEOUT) + _MARGIN_SECONDS)
        won = OrmQ.objects.filter(id=job.id, lock=job.lock).update(
            key=job.key.partition("@")[0] + self._holder,
            lock=timezone.now() + lease,
            payload=payload,
        )
        return [(job.id, payload)] if won else []


def give_up(function: str) -> NoReturn:
    """Stands in for a job that may be what kills its worker, so that it ends as a failure."""
    raise RuntimeError(f"{function} was cut off {_MOST_STARTS} times, and is not started again.")
