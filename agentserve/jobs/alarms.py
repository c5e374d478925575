"""Alarms: django-q2 schedules whose job a server does itself, so that no cluster has to start.

django-q2's scheduler rings an alarm by putting its job in a queue of the alarm's own. The job stays
there, through any crash, until the alarm is set again.
"""

import hashlib
from collections.abc import Callable, Iterable
from datetime import datetime

from django_q.models import OrmQ, Schedule

from agentserve.jobs import name_of

PREFIX = "alarm:"

# It is given the alarm's name, and ends by setting the alarm again.
Job = Callable[[str], object]


def set_alarm(job: Job, name: str, at: datetime | None) -> None:
    """Replace an alarm, fired or not, as part of the present transaction. None removes it."""
    # The scheduler deletes a row as it fires it, so an update might find nothing.
    Schedule.objects.filter(func=name_of(job), name=name).delete()
    OrmQ.objects.filter(key=_queue(job, name)).delete()
    if at:
        Schedule.objects.create(
            name=name,
            func=name_of(job),
            args=repr(name),
            kwargs=repr({"q_options": {"cluster": _queue(job, name)}}),
            schedule_type=Schedule.ONCE,
            next_run=at,
        )


def fired(job: Job, names: Iterable[str]) -> set[str]:
    """Return the alarms that have fired. Every node gets them until one has done the job."""
    queues = {_queue(job, name): name for name in names}
    if not queues:
        return set()
    return {
        queues[key] for key in OrmQ.objects.filter(key__in=queues).values_list("key", flat=True)
    }


def _queue(job: Job, name: str) -> str:
    """Hashed, because a queue's name has 100 characters at most."""
    return PREFIX + hashlib.sha256(f"{job.__module__}.{job.__name__} {name}".encode()).hexdigest()
