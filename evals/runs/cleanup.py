"""Erases stored eval runs, on retention and when their agent is deleted."""

from datetime import datetime
from typing import Any

from evals.models import Run
from evals.runs import actions


def erase_old(cutoff: datetime, **signal: Any) -> None:
    actions.adopt_spooled()
    # One at a time, so that the write lock is never held for long.
    for run in Run.objects.filter(ended_at__lt=cutoff).only("id"):
        run.delete()


def erase_agent(slug: str, **signal: Any) -> None:
    """A running job finds its run gone, and stops."""
    Run.objects.filter(agent=slug).only("id").delete()
