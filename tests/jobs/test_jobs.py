import json
import os
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx
import pytest
from django.contrib import admin

from agentserve import jobs
from tests.jobs import sample_jobs
from tests.servers import eventually


@pytest.fixture
def jobs_site(own_site, tmp_path):
    """Starts a server that can import the sample jobs. It has no agent, and so no host."""
    (tmp_path / "agents").mkdir()
    return partial(own_site, tmp_path / "agents", {"PYTHONPATH": str(Path(__file__).parents[2])})


def start_jobs(site, *wanted):
    """Queue sample jobs in one commit. Each is a name, a path and a timeout."""
    lines = [
        f"    jobs.enqueue(sample_jobs.{name}, {str(path)!r}, timeout={timeout})"
        for name, path, timeout in wanted
    ]
    head = "from agentserve import jobs\nfrom tests.jobs import sample_jobs\n"
    head += "from django.db import transaction\nwith transaction.atomic():"
    site.manage("shell", "-c", "\n".join([head, *lines]))


def starts(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def living():
    """The id, parent and group of each process that is not a zombie."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, parent, group, *_ = (process / "stat").read_text().rpartition(")")[2].split()
            if state != "Z":
                yield int(process.name), int(parent), int(group)


def members(group):
    return [pid for pid, _, pgid in living() if pgid == group]


def children(site):
    return [pid for pid, parent, _ in living() if parent == site.server.pid]


def test_a_cluster_runs_only_while_there_is_work_and_a_failed_job_is_not_repeated(
    jobs_site, tmp_path
):
    site = jobs_site(job_idle_seconds=0, log_format="json")
    assert children(site) == []

    start_jobs(
        site,
        ("overrun", tmp_path / "slow", 1),
        ("fail", tmp_path / "broken", 60),
        ("run_a_program", tmp_path / "fine", 60),
    )
    [fine] = eventually(lambda: starts(tmp_path / "fine"))
    assert fine["output"] == "42"

    eventually(lambda: "The job cluster stopped" in site.server.log)
    assert children(site) == members(fine["cluster"]) == []
    assert len(starts(tmp_path / "slow")) == len(starts(tmp_path / "broken")) == 1
    said = "\n".join(json.loads(line)["message"] for line in site.server.log.splitlines())
    for words in ("the build broke", "about to fail", "exceeded maximum timeout"):
        assert words in said


def test_a_job_outlives_the_death_of_its_cluster_and_of_its_server(jobs_site, tmp_path):
    site, notes = jobs_site(), tmp_path / "notes"
    start_jobs(site, ("wait_at_gate", notes, 60))
    [first] = eventually(lambda: starts(notes))
    assert {first["worker"], first["child"]} < set(members(first["cluster"]))

    os.kill(first["cluster"], signal.SIGKILL)
    [second] = eventually(lambda: starts(notes)[1:])
    assert members(first["cluster"]) == []

    site.kill()
    eventually(lambda: not members(second["cluster"]))
    site.start()
    [third] = eventually(lambda: starts(notes)[2:])

    site.server.process.terminate()
    with pytest.raises(httpx.TransportError):  # It stops listening, and waits for the job.
        eventually(lambda: not site.agent().get(f"{site.url}/healthz"))
    (tmp_path / "notes.open").touch()
    assert site.server.process.wait(30) == 0
    assert (tmp_path / "notes.done").exists()
    assert members(third["cluster"]) == []
    assert len(starts(notes)) == 3


@pytest.mark.django_db(transaction=True)
def test_a_job_that_is_cut_off_again_and_again_ends_as_a_failure():
    from django_q.signing import SignedPackage

    from agentserve.jobs.broker import NodeBroker

    ours, theirs = NodeBroker("ours"), NodeBroker("theirs")
    jobs.enqueue(sample_jobs.fail, "path")
    functions = []
    for _ in range(6):
        [(_, payload)] = ours.dequeue()
        functions.append(SignedPackage.loads(payload)["func"])
        theirs.hand_back()
        assert not theirs.due().exists()
        ours.hand_back()

    assert functions == ["tests.jobs.sample_jobs.fail"] * 5 + ["agentserve.jobs.broker.give_up"]


@pytest.mark.parametrize(
    ("function", "args", "timeout", "cause"),
    [
        (lambda: None, [], 1, "cannot import"),
        (sample_jobs.fail, [object()], 1, "not JSON serializable"),
        (sample_jobs.fail, [], 0, "timeout"),
        (sample_jobs.fail, [], 10**6, "timeout"),
    ],
)
def test_a_job_that_could_not_run_is_refused_at_once(function, args, timeout, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        jobs.enqueue(function, *args, timeout=timeout)


def test_the_admin_has_no_page_that_would_run_any_function():
    from django_q.models import Failure, OrmQ, Schedule, Success

    assert not any(map(admin.site.is_registered, (Failure, OrmQ, Schedule, Success)))


@pytest.mark.django_db(transaction=True)
def test_a_node_takes_only_its_agents_jobs_and_no_more_than_it_has_workers(monkeypatch):
    from django_q.signing import SignedPackage

    from agentserve.config import get_config
    from agentserve.jobs.broker import NodeBroker

    def taken(broker):
        return [
            SignedPackage.loads(job)["args"][0] for _ in range(4) for _, job in broker.dequeue()
        ]

    long = "x" * 100
    for agent in ("theirs", long, "", long):
        jobs.enqueue(sample_jobs.fail, agent, agent=agent)
    limited = NodeBroker("limited")

    with monkeypatch.context() as patch:
        patch.setattr(get_config(), "agents", frozenset([long]))
        assert taken(limited) == [long, ""]
    limited.hand_back()
    assert taken(NodeBroker("open")) == ["theirs", long]
