"""Finds the failures of the turns that a delivery started, which may outlast it."""

from django.db.models import OuterRef, Subquery

from channels_app.models import Reach
from sessions.models import Turn


def turn_failure(delivery_uid: str = "uid") -> Subquery:
    """The code of a delivery's first failed turn, for rows that have its id in this field."""
    failed = Reach.objects.filter(
        delivery__uid=OuterRef(delivery_uid), turn__state=Turn.State.FAILED
    )
    return Subquery(failed.order_by("id").values("turn__failure")[:1])


def in_words(failure: str | None) -> str:
    """It gives only the code, since the reader may have no right to see the session."""
    return f"A turn that it started failed with {failure}." if failure else ""
