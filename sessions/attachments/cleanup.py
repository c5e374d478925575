"""Removes the files that no session has: after an erasure, a refusal or a crash."""

from collections.abc import Collection
from datetime import UTC, datetime

from sessions.attachments import storage
from sessions.models import SessionFile, StoredFile


def discard(file_ids: Collection[str]) -> None:
    """Remove files whose message was not logged after all."""
    StoredFile.objects.filter(id__in=file_ids).update(check_at=datetime.now(UTC))
    remove_unused()


def remove_unused() -> None:
    """Only a file that is new, or that a session has, can gain a session. So this needs no lock."""
    due = StoredFile.objects.filter(check_at__lte=datetime.now(UTC))
    for file_id, check_at in list(due.values_list("id", "check_at")):
        row = StoredFile.objects.filter(id=file_id)
        if SessionFile.objects.filter(file_id=file_id).exists():
            # An erasure in between has set another time, which must stay.
            row.filter(check_at=check_at).update(check_at=None)
        else:
            storage.remove_bytes(file_id)
            row.delete()
