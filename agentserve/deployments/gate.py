"""The deploy gate: a new generation waits for its smoke evals, which the evals app runs."""

from collections.abc import Callable

from django.db import transaction
from django.db.models import QuerySet

from agentserve.access import audit
from agentserve.deployments.builds.progress import appended, failed, one_line
from agentserve.deployments.models import Deployment, Generation

TAG = "smoke"

# Called in a transaction with the generation and who wants it. It ends in `record_verdict`.
StartEvals = Callable[[Generation, str], object]


def applies(deployment: Deployment, wanted: Generation) -> bool:
    """A rollback to what has been live may be urgent, so it skips the gate."""
    return deployment.gate and not wanted.activated_at and wanted.gate != Generation.Gate.PASSED


def trigger(deployment: Deployment, wanted: Generation, start: StartEvals) -> None:
    """Every node calls this at every poll. The first to do so starts the evals."""
    if wanted.gate:
        return
    with transaction.atomic():
        first = Generation.objects.filter(id=wanted.id, gate="").update(
            gate=Generation.Gate.RUNNING, log=appended(f"Running the {TAG} evals")
        )
        if first:
            start(wanted, deployment.wanted_by)


def add_to_log(slug: str, number: int, line: str, *, indent: bool = False) -> None:
    _examined(slug, number).update(log=appended("  " * indent + one_line(line)))


@transaction.atomic
def record_verdict(slug: str, number: int, failure: str) -> None:
    """With no `failure` the generation may go live."""
    # The lock orders this with the reconciler, which may be making it live with the gate off.
    Deployment.objects.select_for_update().filter(slug=slug).first()
    examined, cause = _examined(slug, number), one_line(failure)
    if not failure:
        changed = examined.update(
            gate=Generation.Gate.PASSED, log=appended(f"The {TAG} evals passed")
        )
    else:
        held = examined.filter(activated_at=None, deployment__gate=True)
        changed = held.update(gate=Generation.Gate.FAILED, **failed(cause))
        examined.update(gate="", log=appended(f"The gate is off, so this does not count: {cause}"))
    if changed:
        audit.record("server", "gate.fail" if failure else "gate.pass", slug, generation=number)


def _examined(slug: str, number: int) -> QuerySet[Generation]:
    running = Generation.objects.filter(gate=Generation.Gate.RUNNING)
    return running.filter(deployment__slug=slug, number=number)
