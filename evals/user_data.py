"""The eval runs that acted as an end user, whose attempts quote that user's sessions."""

from django.db.models import Q

from agentserve.access.end_users.user_data import UserRows
from evals.models import Run, StoredAttempt
from evals.runs import actions
from sessions.models import Session


def _runs_with(session_ids: list[str]) -> list[str]:
    made = Session.objects.filter(id__in=session_ids).exclude(eval="")
    if not (agents := dict(made.values_list("id", "agent"))):
        return []
    actions.adopt_spooled()
    attempts = StoredAttempt.objects.filter(run__agent__in=set(agents.values()))
    named = attempts.values_list("run_id", "data__sessionIds")
    return list({run for run, ids in named.iterator() if not agents.keys().isdisjoint(ids or ())})


USER_ROWS = [
    UserRows(
        Run,
        "eval_runs",
        ("id", "name", "status", "created_at"),
        of_sessions=lambda ids: Q(id__in=_runs_with(ids)),
    )
]
