"""Who may see runs, and when they go. No server runs here, so no job does."""

from datetime import timedelta

import pytest
from django.utils import timezone
from django_q.models import OrmQ

from agentserve.access import job_tokens
from agentserve.access.authentication import token_holder
from agentserve.catalog import Mount, catalog
from agentserve.config import get_config
from agentserve.deployments import gate
from agentserve.deployments.models import Deployment
from agentserve.web.errors import Refusal
from evals.models import Run, StoredAttempt
from evals.runs import actions, job, offline_runs, records
from evals.runs.gate import start_smoke_evals
from sessions import retention
from tests.console.hosting.conftest import member  # noqa: F401
from tests.evals.runs.agents import made


@pytest.fixture
def gated_run(db):
    """A generation at the gate, and its queued run."""
    deployment = Deployment.objects.create(slug="door", gate=True)
    deployment.wanted = deployment.generations.create(number=1, source="upload", status="ready")
    deployment.save()
    for _ in range(2):  # As two nodes would.
        gate.trigger(deployment, deployment.wanted, start_smoke_evals)
    return deployment.wanted, Run.objects.get()


def keep():
    return actions.store_finished("desk", offline_runs.Finished(result=made({"a": "+"})), "shell")


def test_a_run_goes_by_the_short_id_that_the_playground_shows(db):
    run, _ = keep(), keep()
    short = run.id[-6:]
    assert records.find("desk", short) == run
    for slug, reference in (("door", short), ("desk", short[1:])):
        with pytest.raises(Refusal):
            records.find(slug, reference)
    named = actions.store_finished(
        "desk", offline_runs.Finished(result=made({"a": "+"}), name=short), "shell"
    )
    assert records.find("desk", short) == named


@pytest.mark.parametrize(
    ("group", "statuses"),
    [("approver", [403] * 3), ("viewer", [200, 403, 403]), ("operator", [200] * 3)],
)
def test_the_ready_made_groups_view_cancel_and_delete(member, monkeypatch, group, statuses):  # noqa: F811
    monkeypatch.setattr(catalog, "mounts", {"desk": Mount("desk", None)})
    client, url = member(group), f"/desk/v1/evals/runs/{keep().id}"
    answers = [client.get(url), client.post(f"{url}/cancel"), client.delete(url)]
    assert [answer.status_code for answer in answers] == statuses
    assert client.get("/desk/playground?view=evals").status_code == statuses[0]


def test_only_a_deployer_sets_the_gate_or_cancels_its_run(member, gated_run, monkeypatch):  # noqa: F811
    monkeypatch.setattr(catalog, "mounts", {"door": Mount("door", None, deployed=True)})
    (generation, run), page = gated_run, "/admin/agents/door/"
    assert "running evals" in member("viewer").get(page).text
    cancel = f"/door/v1/evals/runs/{run.id}/cancel"
    for path in (cancel, f"{page}gate-off/"):
        assert member("operator").post(path).status_code == 403
    member("deployer").post(cancel)
    generation.refresh_from_db()
    assert generation.error == "The smoke evals gave no verdict. Cancelled by user:deployer."
    member("deployer").post(f"{page}gate-off/")
    assert "Require smoke evals" in member("deployer").get(page).text


def test_a_failure_does_not_count_once_the_gate_is_off(gated_run):
    generation, run = gated_run
    Deployment.objects.update(gate=False)
    actions.end(run.id, Run.Status.ERROR, "Broken.")
    generation.refresh_from_db()
    assert (generation.status, generation.gate) == ("ready", "")


@pytest.mark.parametrize(("writes", "starts"), [(True, 1), (False, 3)])
def test_a_gate_whose_job_is_lost_starts_again_only_if_nothing_writes(gated_run, writes, starts):
    generation, _ = gated_run
    for _ in range(5):
        Run.objects.update(cases=[{"id": "a", "tags": [], "live": writes}])
        OrmQ.objects.all().delete()
        job.end_abandoned()
    generation.refresh_from_db()
    assert list(Run.objects.values_list("status", flat=True)) == ["interrupted"] * starts
    assert generation.status == "failed" and "stopped during the run" in generation.error


def test_a_run_whose_worker_is_silent_is_interrupted(db):
    runs = [job.queue("desk", "shell", {}, origin="server") for _ in range(2)]
    for run, seconds in zip(runs, (1, 3600), strict=True):
        run.status, run.seen_at = "running", timezone.now() - timedelta(seconds=seconds)
        run.save()
    job.end_abandoned()
    assert [Run.objects.get(id=run.id).status for run in runs] == ["running", "interrupted"]


def test_retention_erases_the_runs_that_ended_long_ago(db, monkeypatch):
    monkeypatch.setattr(get_config(), "retention_days", 7)
    old, recent, queued = keep(), keep(), job.queue("desk", "shell", {}, origin="server")
    Run.objects.filter(id=old.id).update(ended_at=timezone.now() - timedelta(days=8))
    retention.erase_expired()
    assert set(Run.objects.all()) == {recent, queued} and StoredAttempt.objects.count() == 1


def test_a_jobs_pass_reaches_one_agent_and_cannot_deploy():
    caller = token_holder(value := job_tokens.issue("loopback", "desk", 60))
    assert caller.reaches("desk") and not caller.reaches("other") and not caller.can("deploy")
    assert caller.can("view_any") and not caller.can("delete_any")
    for useless in (value[:-1], job_tokens.issue("loopback", "desk", -1)):
        with pytest.raises(Refusal, match="The token"):
            token_holder(useless)
