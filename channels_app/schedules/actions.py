"""Every change to a schedule. The clock, the API and the admin use these."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Max, Q
from django.utils import timezone

from agentserve.access import audit
from agentserve.catalog import catalog
from agentserve.jobs.alarms import set_alarm
from agentserve.loader import Project
from agentserve.text.error_hints import hint
from agentserve.web.errors import Refusal
from channels_app.deliveries import inbox
from channels_app.schedules.models import CHANNEL, MAX_COUNTED_MISSES, Run, Schedule


def tick(agent: str) -> None:
    """Fire what is due: of the slots that a schedule is owed, only the last."""
    with _changing(agent) as schedules:
        now = timezone.now()
        for each in schedules.values():
            if each.next_at and each.next_at <= now:
                slot = each.timing.latest(each.next_at, now)
                # A clock that is set back can bring a slot round again.
                if not each.runs.filter(slot=slot).exists():
                    _record_missed(each, slot - timedelta(seconds=1), now)
                    _start(each, now, slot=slot)
                _plan(each, now)


def rewind(agents: Collection[str]) -> None:
    """Plan afresh what was planned while the clock was ahead. No slot that has fired repeats."""
    now = timezone.now()
    planned = Schedule.objects.filter(agent__in=agents, next_at__gt=now)
    for agent in {row.agent for row in planned if _skips_a_slot(row, now)}:
        with _changing(agent) as schedules:
            now = timezone.now()
            for each in schedules.values():
                if _skips_a_slot(each, now):
                    each.runs.filter(missed_from__gt=now).delete()
                    _plan(each, now)


def follow(project: Project, *, stopped: bool) -> None:
    """Bring an agent's rows in line with its files. A new time counts from now."""
    new = [Schedule(agent=project.slug, name=name) for name in project.schedules]
    with _changing(project.slug, new) as schedules:
        for name, row in schedules.items():
            declared = project.schedules.get(name)
            timing = declared.timing if declared else row.timing
            if (row.timing, row.removed, row.stopped) != (timing, not declared, stopped):
                _record_missed(row, timezone.now(), timezone.now())
                row.cron, row.timezone = timing.cron, timing.timezone
                row.removed, row.stopped = not declared, stopped
                _plan(row, timezone.now())


def set_paused(agent: str, name: str, actor: str, *, paused: bool) -> None:
    with _changing(agent) as schedules:
        row = schedules.get(name)
        if row and row.paused != paused:
            _record_missed(row, timezone.now(), timezone.now())
            row.paused = paused
            _plan(row, timezone.now())
            audit.record(actor, f"schedule.{'pause' if paused else 'resume'}", agent, schedule=name)


def run_now(agent: str, name: str, actor: str) -> Run:
    """A paused schedule runs too. Its slots stay as they are."""
    project = catalog.get(agent).working()
    if name not in project.schedules:
        advice = hint(name, project.schedules)
        raise Refusal("not_found", f"{agent} has no schedule {name[:100]!r}; {advice}")
    row = Schedule.objects.filter(agent=agent, name=name)
    if not row.exists():  # The clock has not looked since the agent was loaded.
        follow(project, stopped=False)
    with transaction.atomic():
        audit.record(actor, "schedule.run", agent, schedule=name)
        return _start(row.select_for_update().get(), timezone.now(), asked_by=actor)


def skip_missed(agent: str) -> None:
    with _changing(agent) as schedules:
        for each in schedules.values():
            _plan(each, timezone.now())


def erase(agent: str) -> None:
    with _changing(agent) as schedules:
        Schedule.objects.filter(agent=agent).delete()
        schedules.clear()


@contextmanager
def _changing(agent: str, new: list[Schedule] | None = None) -> Iterator[dict[str, Schedule]]:
    """Lock all of an agent's schedules, since they share one alarm."""
    with transaction.atomic():
        Schedule.objects.bulk_create(new or (), ignore_conflicts=True)
        rows = Schedule.objects.filter(agent=agent).order_by("id").select_for_update()
        schedules = {row.name: row for row in rows}
        yield schedules
        slots = [each.next_at for each in schedules.values() if each.next_at]
        set_alarm(tick, agent, min(slots, default=None))


def _plan(schedule: Schedule, now: datetime) -> None:
    active = schedule.status == "active"
    schedule.next_at = _next_slot(schedule, now) if active else None
    schedule.save()


def _next_slot(schedule: Schedule, now: datetime) -> datetime:
    """The first slot after `now` that has not fired, as one may have by a clock that was ahead."""
    fired = set(schedule.runs.filter(slot__gt=now).values_list("slot", flat=True))
    slot = schedule.timing.after(now)
    while slot in fired:
        slot = schedule.timing.after(slot)
    return slot


def _skips_a_slot(schedule: Schedule, now: datetime) -> bool:
    planned = schedule.next_at
    if planned is None or planned <= schedule.timing.after(now):
        return False
    return planned > _next_slot(schedule, now)


def _record_missed(schedule: Schedule, until: datetime, now: datetime) -> None:
    """Put the slots that were owed up to `until`, and will never fire, in the history."""
    timing, first = schedule.timing, schedule.next_at
    if first is None or first > until:
        return
    # A clock that was behind for a while has planned slots that are long settled.
    earlier = schedule.runs.aggregate(
        fired=Max("slot", filter=Q(slot__lte=until)),
        missed=Max("missed_until", filter=Q(missed_until__lte=until)),
    )
    first = max([first, *(timing.after(last) for last in earlier.values() if last)])
    count, slot = 0, first
    while slot <= until and count < MAX_COUNTED_MISSES:
        count, slot = count + 1, timing.after(slot)
    if count:
        last = timing.latest(first, until)
        schedule.runs.create(missed=count, missed_from=first, missed_until=last, created_at=now)


def _start(
    schedule: Schedule, now: datetime, *, slot: datetime | None = None, asked_by: str = ""
) -> Run:
    run = schedule.runs.create(slot=slot, asked_by=asked_by, created_at=now)
    when = f"for {slot:%Y-%m-%d %H:%M} UTC" if slot else f"run by {asked_by}"
    work = inbox.Incoming(
        "run",
        {
            "schedule": schedule.name,
            "slot": slot and slot.isoformat(),
            "timezone": schedule.timezone,
        },
        principal=f"{CHANNEL}:{schedule.name}",
        summary=f"{schedule.name}, {when}",
        # A run that could not begin gives way to the next, so that a backlog makes no burst.
        debounce=schedule.name if slot else "",
    )
    run.delivery_id = inbox.store(schedule.agent, CHANNEL, work).id
    run.save(update_fields=["delivery_id"])
    return run
