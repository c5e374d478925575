"""A run on a server: one django-q2 job, which watches the child that runs the evals."""

import logging
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import httpx
from django.db import transaction
from django.utils import timezone
from django_q.exceptions import TimeoutException
from django_q.models import OrmQ

from agentserve import jobs
from agentserve.access import job_tokens
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.deployments import gate
from agentserve.deployments.models import Generation
from agentserve.masking import maskers
from agentserve.secrets.store import secret_store
from agentserve.text.error_hints import summarise
from evals.models import Run
from evals.results import Attempt
from evals.runs import actions
from evals.runs.cases import import_timeout_message
from evals.runs.launcher import EvalFilesLocation, EvalProcess
from sessions.ids import new_id

logger = logging.getLogger("agentserve.evals")

_POLL_SECONDS = 1
_SILENT_LEASES = 4
_CUT_OFF = (
    "The server or its job stopped during the run. The attempts that had ended are kept. "
    "The others were not started again, since a case may write."
)

Ending = tuple[Run.Status, str]


@transaction.atomic
def queue(slug: str, actor: str, request: dict[str, Any], **fields: Any) -> Run:
    """`request` has `ids`, `tags` and `timeoutMs`; and `root` for an agent on disk."""
    run = Run.objects.create(
        id=new_id("run"), agent=slug, started_by=actor, request=request, **fields
    )
    jobs.enqueue(perform, run.id, timeout=jobs.LONGEST_TIMEOUT, agent=slug)
    return run


def perform(run_id: str) -> None:
    now, queued = timezone.now(), Run.objects.filter(id=run_id, status=Run.Status.QUEUED)
    if not queued.update(status=Run.Status.RUNNING, started_at=now, seen_at=now):
        # If it is still open, this job was cut off and has been started again.
        actions.end(run_id, Run.Status.INTERRUPTED, _CUT_OFF)
        return
    try:
        _RunMonitor(Run.objects.get(id=run_id)).to_end()
    except TimeoutException:
        hours = jobs.LONGEST_TIMEOUT // 3600
        actions.end(run_id, Run.Status.ERROR, f"The run did not finish in {hours} hours.")
    except Exception as error:
        if actions.end(run_id, Run.Status.ERROR, f"The run met an error: {summarise(error)}"):
            logger.exception("An eval run failed")


def end_abandoned() -> None:
    """End the runs that no job will finish: its worker was killed, or a backup was restored."""
    # In this order: a job is queued with its run, and leaves only after the ending.
    waiting = list(Run.objects.filter(status__in=Run.OPEN).values_list("id", "seen_at"))
    if not waiting:
        return
    name = jobs.name_of(perform)
    queued = {job.args()[0] for job in OrmQ.objects.all() if job.func() == name}
    silence = timedelta(seconds=_SILENT_LEASES * get_config().lease_seconds)
    for run_id, seen_at in waiting:
        if run_id not in queued or (seen_at and timezone.now() - seen_at > silence):
            actions.end(run_id, Run.Status.INTERRUPTED, _CUT_OFF)


class _RunMonitor:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.row = Run.objects.filter(id=run.id, status=Run.Status.RUNNING)
        self.began = self.polled = self.beat = time.monotonic()
        self.verdicts: list[bool] = []

    def to_end(self) -> None:
        secret_store.refresh()
        with EvalProcess(self.run.agent, self._files(), self._request()) as child:
            for report in child.reports():
                if ending := self._on_report(report) or self._poll(child):
                    break
            else:
                ending = Run.Status.ERROR, child.describe_exit()
            actions.end(self.run.id, *ending)

    def _files(self) -> EvalFilesLocation:
        if root := self.run.request.get("root"):
            return EvalFilesLocation(Path(root))
        known = Generation.objects.filter(deployment__slug=self.run.agent)
        return EvalFilesLocation.of(known.get(number=int(self.run.generation)))

    def _request(self) -> dict[str, Any]:
        run = self.run
        token = job_tokens.issue(run.started_by, run.agent, jobs.LONGEST_TIMEOUT)
        maskers.register("EVAL_TOKEN", token)
        return dict(run.request) | {
            "repeat": run.repeat,
            "url": jobs.node_url() + catalog.prefix(run.agent),
            "token": token,
            "generation": None if "root" in run.request else run.generation,
        }

    def _on_report(self, report: dict[str, Any]) -> Ending | None:
        if "problems" in report:
            return Run.Status.ERROR, "The evals do not load: " + "; ".join(report["problems"])
        if "cases" in report:
            kept = ("id", "tags", "live")
            self.run.cases = [{name: case[name] for name in kept} for case in report["cases"]]
            self.row.update(cases=self.run.cases)
            return None if self.run.cases else (Run.Status.ERROR, self._no_match())
        if "attempt" in report:
            return self._store(Attempt.model_validate(report["attempt"]))
        if "done" in report:
            if len(self.verdicts) < len(self.run.cases) * self.run.repeat:
                return Run.Status.INTERRUPTED, "The evals stopped before every attempt had ended."
            return Run.Status.PASSED if all(self.verdicts) else Run.Status.FAILED, ""
        return None

    def _store(self, attempt: Attempt) -> Ending | None:
        # What fails because the server is going away says nothing about the agent.
        if not attempt.ok and _server_is_stopping():
            return Run.Status.INTERRUPTED, _CUT_OFF
        with transaction.atomic():
            if not self.row.update(seen_at=timezone.now()):
                return Run.Status.CANCELLED, ""
            actions.add_attempts(self.run, [attempt])
        self.verdicts.append(attempt.ok)
        return None

    def _poll(self, child: EvalProcess) -> Ending | None:
        config, now = get_config(), time.monotonic()
        if now - self.polled < _POLL_SECONDS:
            return None
        self.polled = now
        if not self.row.exists():
            return Run.Status.CANCELLED, ""
        if not self.run.cases and now - self.began > config.import_seconds:
            child.kill()
            return Run.Status.ERROR, import_timeout_message(config.import_seconds)
        if now - self.beat > config.lease_seconds / 3:
            self.beat = now
            self.row.update(seen_at=timezone.now())
        if _server_is_stopping():
            child.kill()  # It could stop no turn, and would only hold up the shutdown.
            return Run.Status.INTERRUPTED, _CUT_OFF
        return None

    def _no_match(self) -> str:
        if self.run.origin != Run.Origin.GATE:
            return "No case matches the ids and tags. `agentserve eval --list` lists the cases."
        return (
            f"The gate is on, but no eval has the tag {gate.TAG}. Add one with "
            f'@case(tags=["{gate.TAG}"]) under evals/, or turn the gate off.'
        )


def _server_is_stopping() -> bool:
    """A server that is only slow does not count as stopping."""
    try:
        ready = httpx.get(f"{jobs.node_url()}/readyz", timeout=2, trust_env=False, verify=False)
    except httpx.RequestError as error:
        return not isinstance(error, httpx.TimeoutException)
    return ready.status_code == 503
