"""The loop that fires due schedules and reminders. Any number of nodes may run it."""

import asyncio
import logging
from datetime import datetime, timedelta

from django.utils import timezone

from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.jobs import alarms
from agentserve.loader import Project
from agentserve.polling import until_next_poll
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool
from channels_app.deliveries import clock_jumps
from channels_app.schedules import actions, reminders
from channels_app.schedules.models import Schedule

logger = logging.getLogger("agentserve.schedules")

_POLL_SECONDS = 0.5
# The clock that was ahead may have been that of another node.
_REWIND_EVERY = timedelta(seconds=30)


def fires_schedules() -> bool:
    return get_config().schedules and not get_config().dev


class Clock:
    def __init__(self) -> None:
        # Rows are written only when this node's agent changes, so two versions cannot take turns.
        self._followed: dict[str, tuple[Project, bool]] = {}
        self._rewound_at: datetime | None = None

    async def run(self) -> None:
        while True:
            try:
                await in_pool(self.check)
            except DATABASE_DOWN:
                pass  # The runner reports an outage.
            except Exception:
                logger.exception("Schedules and reminders cannot be fired")
            await asyncio.sleep(until_next_poll(_POLL_SECONDS))

    def check(self) -> None:
        loaded = {slug: (m.project, m.stopped) for slug, m in catalog.mounts.items() if m.project}
        working = {slug: project for slug, (project, stopped) in loaded.items() if not stopped}
        reminders.fire_due(working)
        for slug, (project, stopped) in loaded.items() - self._followed.items():
            if project.schedules or Schedule.objects.filter(agent=slug).exists():
                actions.follow(project, stopped=stopped)
        self._followed = loaded
        timed = [slug for slug, project in working.items() if project.schedules]
        self._rewind(timed)
        if fires_schedules():
            for slug in alarms.fired(actions.tick, timed):
                actions.tick(slug)

    def _rewind(self, agents: list[str]) -> None:
        """Undo what a clock that was ahead has planned: at start, on a jump back, now and then."""
        now, last = timezone.now(), self._rewound_at
        if last is None or not last <= now < last + _REWIND_EVERY:
            actions.rewind(agents)
            clock_jumps.release_deliveries()
            self._rewound_at = now
