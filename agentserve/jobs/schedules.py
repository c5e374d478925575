"""The server's own recurring jobs, kept as django-q2 schedules so that one node fires each."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from django_q.models import Schedule
from django_q.scheduler import scheduler

from agentserve.jobs import name_of
from agentserve.web.polled_query import PolledQuery

# Minutes between a function's runs. None turns it off.
Recurring = Mapping[Callable[[], object], int | None]


@PolledQuery
def _next_runs(now: datetime) -> QuerySet[Any, Any]:
    runs: QuerySet[Any, Any] = Schedule.objects.exclude(repeats=0).values_list("func", "next_run")
    return runs


def drop_outdated(recurring: Recurring) -> None:
    for function, minutes in recurring.items():
        for schedule in Schedule.objects.filter(func=name_of(function)):
            if schedule.minutes != minutes:
                schedule.delete()


def fire_due(recurring: Recurring) -> None:
    """Queue what is due, alarms too. A cluster's scheduler would first look after 30 seconds."""
    stored = [(name, due and due.replace(tzinfo=UTC)) for name, due in _next_runs()]
    # Another node, started with other settings, may have dropped one.
    wanted = {name_of(function): minutes for function, minutes in recurring.items() if minutes}
    missing = wanted.keys() - {name for name, _ in stored}
    for name in missing:
        Schedule.objects.create(
            name=name, func=name, schedule_type=Schedule.MINUTES, minutes=wanted[name]
        )
    now = timezone.now()
    for name, due in stored:
        # It was planned while the clock was ahead.
        if name in wanted and due and due > now + timedelta(minutes=2 * wanted[name]):
            Schedule.objects.filter(func=name).update(next_run=now)
    if missing or any(due and due < now for _, due in stored):
        scheduler()
