import json
import os
import shutil
import stat
import tarfile
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from agentserve.config import StartError
from agentserve.testing import call, calls, say
from tests.cli.shell import agentserve
from tests.databases import POSTGRES_URL, administer
from tests.servers import data, error_of, eventually, ok


def on(site, *args, **options):
    return agentserve(*args, "--state-root", site.state_root, env=site.env, **options)


def outcome(chat):
    events = chat.settle()
    assert [event["index"] for event in events] == list(range(len(events)))
    assert events[-1]["data"] == {"reason": "message"}
    statuses = [result["status"] for result in data(events, "action.result")]
    return statuses, [failure["code"] for failure in data(events, "turn.failed")]


@pytest.fixture
def empty_database():
    """The variables that name a database with nothing in it."""
    if not POSTGRES_URL:
        yield {}
        return
    name = f"agentserve_test_{uuid.uuid4().hex}"
    administer(f"CREATE DATABASE {name}")
    yield {"DATABASE_URL": urlsplit(POSTGRES_URL)._replace(path=f"/{name}").geturl()}
    administer(f"DROP DATABASE {name} WITH (FORCE)")


def test_a_restore_repeats_nothing_that_went_on_after_the_backup(own_site, model, tmp_path):
    site, file = own_site(), tmp_path / "backup.tar.gz"
    shop = site.agent()
    model.add(call("refund", order="A1", cents=5))
    parked = shop.start("Refund")
    approval = parked.wait_for("approval.requested")
    model.add(calls(call("safe_write", gate="g"), call("note", text="next")))
    writing = shop.start("Write")
    eventually(site.ledger)
    writing.send("And then this", whenBusy="queue")
    direct = parked.fork(0)
    with ThreadPoolExecutor() as pool:
        pool.submit(shop.call, "slow_write", {"gate": "g"}, sessionId=direct.id)
        eventually(lambda: site.ledger()[1:])
        on(site, "backup", file)
        model.add(*[say("Done.")] * 4)
        site.open_gate("g")
    ok(parked.decide(approval["callId"], "approve"))
    later = shop.start("After the backup")
    for chat in (parked, writing, later):
        chat.settle()
    done = site.ledger()
    assert len(done) == 4

    assert "A server is running" in on(site, "restore", file, "--force", code=1).stderr
    site.kill()
    assert "is not empty" in on(site, "restore", file, code=1).stderr
    assert "`restored`: 3" in on(site, "restore", file, "--force").stdout
    site.start()

    assert outcome(parked) == (["unknown"], ["restored"])
    assert outcome(writing) == (["unknown", "unknown"], ["restored", "restored"])
    assert direct.wait_for("action.result")["status"] == "unknown"
    assert parked.get("/approvals")["approvals"] == []
    assert error_of(parked.decide(approval["callId"], "approve")) == (409, "already_resolved")
    assert shop.get(later.path).status_code == 404
    model.add(say("I will check first."))
    parked.send("Was it refunded?").settle()
    result, warning, _ = model.requests[-1].messages[-3:]
    assert "may or may not have run" in result["text"] and "restored" in warning["text"]
    assert site.ledger() == done

    [aside] = site.state_root.glob("replaced-*")
    kept = b"".join(path.read_bytes() for path in aside.iterdir() if path.is_file())
    assert later.id.encode() in kept


def test_a_backup_under_load_restores_elsewhere_with_its_files(
    own_site, model, empty_database, tmp_path
):
    site, file = own_site(), tmp_path / "backup.tar.gz"
    shop, stop = site.agent(), threading.Event()
    model.add(say("Kept."))
    first = shop.start("Keep", workspaceFiles={"notes/é.txt": "text", "poetry.lock": "pins"})
    events = first.settle()
    workspace = site.state_root / "workspaces" / "shop" / first.id
    (tmp_path / "outside").write_text("not the server's")
    (workspace / "link").symlink_to(tmp_path / "outside")
    (workspace / "run.sh").touch(0o755)
    os.mkfifo(workspace / "pipe")
    (site.state_root / "later").write_text("a later release's file")

    def load():
        while not stop.is_set():
            model.add(say("Busy."))
            shop.start("Load", workspaceFiles={"a": "b"}).settle()

    with ThreadPoolExecutor() as pool:
        loading = pool.submit(load)
        try:
            on(site, "backup", file)
        finally:
            stop.set()
        loading.result()
    site.kill()

    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert sorted(path.name for path in tmp_path.iterdir()) == [file.name, "outside"]
    with tarfile.open(file) as tar:
        assert json.load(tar.extractfile("manifest.json"))["version"] == 1
        top = {name.split("/")[1] for name in tar.getnames() if name.startswith("files/")}
    assert top == {"later", "secret.key", "workspaces", *(["cluster.id"] if POSTGRES_URL else [])}

    key = (site.state_root / "secret.key").read_text()
    site.state_root, site.env = tmp_path / "new" / "state", site.env | empty_database
    on(site, "restore", file)
    (site.state_root / "restore.unfinished").touch()
    with pytest.raises(StartError, match=r"restore .* has not finished"):
        site.start()
    (site.state_root / "restore.unfinished").unlink()
    site.start()

    shop = first.agent = site.agent()  # The new state root has a local token of its own.
    assert first.events() == events
    sessions = ok(shop.get("/sessions"))["sessions"]
    assert len(sessions) > 1 and {session["status"] for session in sessions} == {"waiting"}
    workspace = site.state_root / "workspaces" / "shop" / first.id
    assert {path.name for path in workspace.iterdir()} == {"notes", "poetry.lock", "link", "run.sh"}
    assert (workspace / "notes/é.txt").read_text() == "text"
    assert (workspace / "link").readlink() == tmp_path / "outside"
    assert os.access(workspace / "run.sh", os.X_OK)
    assert (site.state_root / "secret.key").read_text() == key
    assert stat.S_IMODE(site.state_root.stat().st_mode) == 0o700


@pytest.mark.postgres
def test_the_password_is_in_no_argument_and_a_missing_program_is_named(databases, tmp_path):
    url = urlsplit(databases.prepare(tmp_path)["DATABASE_URL"])
    password = url.password or "not-asked-for"
    url = url._replace(netloc=f"{url.username}:{password}@{url.netloc.rpartition('@')[2]}")
    for folder in ("state", "bin"):
        (tmp_path / folder).mkdir()
    command = ["backup", tmp_path / "backup", "--state-root", tmp_path / "state"]
    env = {"DATABASE_URL": url.geturl(), "PATH": str(tmp_path / "bin")}
    assert "pg_dump is not on PATH" in agentserve(*command, env=env, code=1).stderr

    spy = tmp_path / "bin" / "pg_dump"
    spy.write_text(f'#!/bin/sh\necho "$@" > "$0.args"\nexec {shutil.which("pg_dump")} "$@"\n')
    spy.chmod(0o755)
    agentserve(*command, env=env | {"PATH": f"{spy.parent}:{os.environ['PATH']}"})
    arguments = spy.with_suffix(".args").read_text()
    assert url.path[1:] in arguments and "password=" not in arguments and "://" not in arguments
