"""Every change to a stored run. The API, the job and the deploy gate use these."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone
from pydantic import ValidationError

from agentserve.access import audit
from agentserve.config import get_config
from agentserve.masking.maskers import for_agent, mask
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal
from evals.models import Run, StoredAttempt
from evals.results import Attempt
from evals.runs import offline_runs
from sessions.actions.delete import erase
from sessions.models import Session

logger = logging.getLogger("agentserve.evals")

# Sent with `run` in the transaction that ends a server's run.
ended = Signal()

_MOST_PROBLEM_CHARS = 4000


@transaction.atomic
def end(run_id: str, status: Run.Status, problem: str = "") -> bool:
    """The first ending counts. Return whether this was it."""
    problem = clean(mask(problem))[:_MOST_PROBLEM_CHARS]
    still_open = Run.objects.filter(id=run_id, status__in=Run.OPEN)
    if first := still_open.update(status=status, problem=problem, ended_at=timezone.now()):
        ended.send(Run, run=Run.objects.get(id=run_id))
    return bool(first)


def cancel(run: Run, actor: str) -> None:
    """Harmless once the run is over. Its job stops the open turns at its next poll."""
    end(run.id, Run.Status.CANCELLED, f"Cancelled by {actor}.")


def add_attempts(run: Run, attempts: Iterable[Attempt]) -> None:
    masker = for_agent(run.agent)
    rows = (
        StoredAttempt(
            run=run,
            case_id=masker.mask(attempt.case_id, short=False),
            ok=attempt.ok,
            duration_ms=attempt.duration_ms,
            tokens=attempt.usage.input_tokens + attempt.usage.output_tokens,
            cost_usd=attempt.cost_usd,
            data=clean(masker.mask(attempt.model_dump(mode="json"), short=False)),
        )
        for attempt in attempts
    )
    StoredAttempt.objects.bulk_create(rows, batch_size=200)


@transaction.atomic
def store_finished(slug: str, finished: offline_runs.Finished, actor: str) -> Run:
    """Store a run that was made elsewhere, unless it is stored already."""
    result = finished.result
    cases = [{"id": case.id, "tags": case.tags} for case in result.results]
    verdict = Run.Status.PASSED if result.ok else Run.Status.FAILED
    fields: dict[str, Any] = {
        "agent": slug,
        "name": finished.name,
        "origin": Run.Origin.CLI,
        "generation": clean(result.generation or "")[:64],
        "mode": result.mode,
        "repeat": result.repeat,
        "cases": for_agent(slug).mask(cases, short=False),
        "status": Run.Status.CANCELLED if result.cancelled else verdict,
        "started_by": actor,
        "created_at": result.started_at,
        "started_at": result.started_at,
        "ended_at": result.started_at + timedelta(milliseconds=result.duration_ms),
    }
    run, is_new = Run.objects.get_or_create(id=finished.id, defaults=fields)
    if run.agent != slug:
        raise Refusal("conflict", "id: Another agent has a run with this id. Leave it out.")
    if is_new:
        add_attempts(run, (attempt for case in result.results for attempt in case.attempts))
    return run


def adopt_spooled() -> None:
    for file in sorted(offline_runs.folder(get_config().state).glob("*.json")):
        with suppress(FileNotFoundError):  # Another request was quicker.
            try:
                finished = offline_runs.Finished.model_validate_json(file.read_bytes())
                store_finished(clean(finished.result.agent)[:100], finished, "shell")
            except (ValidationError, Refusal):
                aside = file.rename(file.with_suffix(".unreadable"))
                logger.error("%s is not an eval run that can be stored, and was set aside", aside)
            else:
                file.unlink()


def delete(run: Run, actor: str) -> None:
    """Erase a run with the sessions that its attempts made."""
    if run.is_open:
        raise Refusal("conflict", f"The run {run.id} has not ended. Cancel it first.")
    for ids in list(run.attempts.values_list("data__sessionIds", flat=True)):
        own = Session.objects.filter(id__in=ids, agent=run.agent)
        if run.origin == Run.Origin.CLI:  # What was handed in may name any session.
            own = own.filter(owner=run.started_by)
        for session_id in own.exclude(eval="").values_list("id", flat=True):
            with suppress(Refusal):  # It went with its parent.
                erase(session_id)
    with transaction.atomic():
        audit.record(actor, "eval.delete", run.agent, run=run.id)
        run.delete()
