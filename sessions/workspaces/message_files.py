"""Keeps a message's `workspaceFiles` in the database until its turn writes them to the workspace.

They are stored in the message's own transaction, so a refused message leaves none and a crash
loses none. The turn deletes them before its first step, so it never writes them over its own work.
"""

import json
from collections.abc import Collection, Mapping

from django.db.models import Q

from sessions.log.transaction import Log, LostClaim, Transaction
from sessions.models import Approval, PendingFiles, Session, Turn
from sessions.workspaces import folders


def store(log: Log, turn_id: str, files: Mapping[str, str]) -> None:
    if files:
        content = json.dumps(dict(files))
        PendingFiles.objects.create(session_id=log.id, turn_uid=turn_id, files=content)


def due(log: Log) -> list[int]:
    """Return the ids of the rows that the claimed turn has to write, oldest first.

    They include those of a turn that was interrupted first, because the model reads its message.
    """
    rows = PendingFiles.objects.filter(session_id=log.top_id).exclude(_behind(log.top_id))
    return list(rows.order_by("id").values_list("id", flat=True))


def write(session_id: str, claim: str, row_id: int) -> None:
    if not Session.objects.filter(id=session_id, claim=claim).exists():
        raise LostClaim
    for row in PendingFiles.objects.filter(id=row_id).select_related("session"):
        folders.add_files(row.session.agent, row.session_id, json.loads(row.files))


def forget(row_id: int, tx: Transaction, log: Log) -> None:
    PendingFiles.objects.filter(id=row_id).delete()


def discard_queued(log: Log) -> None:
    PendingFiles.objects.filter(_behind(log.id), session_id=log.id).delete()


def unwritten(session_id: str, turn_ids: Collection[str]) -> list[tuple[str, dict[str, str]]]:
    """Return the files that these turns have not written yet, each set with its turn's id."""
    rows = PendingFiles.objects.filter(session_id=session_id)
    found = rows.order_by("id").values_list("turn_uid", "files")
    return [(turn_id, json.loads(files)) for turn_id, files in found if turn_id in turn_ids]


def approval_waits(log: Log, question_call_id: str) -> bool:
    """Whether a call that a person has approved, or is asked to, is to run after this question."""
    parked = Turn.objects.filter(state=Turn.State.PARKED).values("uid")
    in_tree = Q(session_id=log.id) | Q(session__root_id=log.id)
    asked = Approval.objects.filter(in_tree, turn_uid__in=parked, wait=True)
    if (question := asked.filter(call_id=question_call_id).order_by("id").first()) is None:
        return False
    to_run = Q(decision="") | Q(decision="approve", id__gt=question.id)
    return asked.filter(to_run, kind=Approval.Kind.APPROVAL).exists()


def _behind(session_id: str) -> Q:
    turns = Turn.objects.filter(session_id=session_id, state=Turn.State.BEHIND)
    return Q(turn_uid__in=turns.values("uid"))
