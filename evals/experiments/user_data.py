"""What experiments hold of an end user."""

from django.db.models import Q

from agentserve.access.end_users.user_data import UserRows
from evals.experiments.models import Enrolment, Metric, Reading

USER_ROWS = [
    UserRows(Enrolment, "experiments", ("session_id", "experiment", "variant"), session="session"),
    UserRows(
        Metric,
        "experiment_metrics",
        ("enrolment__session_id", "name", "turns", "total"),
        session="enrolment__session",
    ),
    UserRows(
        Reading,
        "experiment_readings",
        ("turn_uid", "values"),
        session="enrolment__session",
        of_turns=lambda session, ids: Q(enrolment__session=session, turn_uid__in=ids),
    ),
]
