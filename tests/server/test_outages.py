import json
import resource
import sqlite3
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest

from agentserve.testing import call, say
from tests.server.proxy import Proxy
from tests.servers import data, error_of, eventually, ok


def live_through(outage, site, model):
    """Finish a write while the storage is away, with a reader on the session's stream."""
    shop = site.agent()
    model.add(call("slow_write", gate="g"), say("Written."), say("Back."))
    chat = shop.start("Write")
    eventually(site.ledger)

    def probe(name):
        return shop.get(f"{site.url}/{name}")

    with shop.stream("GET", f"{chat.path}/stream", params={"until": "idle"}) as stream:
        with outage():
            site.open_gate("g")
            eventually(lambda: probe("readyz").status_code != 200)
            assert error_of(probe("readyz")) == (503, "unavailable")
            assert ok(probe("healthz")) == {"ok": True}
            for more in ({}, {"workspaceFiles": {"a.txt": "text"}}):
                refused = shop.post("/session", json={"message": "Lost?", **more})
                assert error_of(refused) == (503, "unavailable")
                assert refused.headers["Retry-After"]
            assert error_of(chat.post("/stop")) == (503, "unavailable")
            assert len(model.requests) == 1
        streamed = [json.loads(line) for line in stream.iter_lines() if line]

    eventually(lambda: probe("readyz").status_code == 200)
    assert streamed == chat.events()
    assert [event["index"] for event in streamed] == list(range(len(streamed)))
    [result] = data(streamed, "action.result")
    assert (result["status"], result["output"]) == ("completed", "g")
    assert data(streamed, "turn.completed")[0]["result"] == "Written."
    assert len(site.ledger()) == 1
    # More reads than the server has threads, each of which had a connection of its own.
    for _ in range(20):
        assert len(ok(shop.get("/sessions"))["sessions"]) == 1
    assert data(shop.start("Again").settle(), "turn.completed")[0]["result"] == "Back."


@pytest.mark.sqlite
def test_a_full_disk_gives_503_loses_nothing_and_passes(own_site, model):
    site = own_site(log_format="json")

    @contextmanager
    def full_disk():
        """No file of the server can be written, its log included. It needs no root, as a mount."""
        before = resource.prlimit(site.server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(site.server.pid, resource.RLIMIT_FSIZE, (0, before[1]))
        yield
        resource.prlimit(site.server.pid, resource.RLIMIT_FSIZE, before)

    live_through(full_disk, site, model)
    site.kill()
    with closing(sqlite3.connect(site.state_root / "db.sqlite3")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.postgres
def test_a_lost_database_gives_503_loses_nothing_and_passes(own_site, model, databases, tmp_path):
    url = urlsplit(databases.prepare(tmp_path)["DATABASE_URL"])
    with Proxy((url.hostname, url.port or 5432)) as proxy:
        credentials = "".join(url.netloc.rpartition("@")[:2])
        relayed = url._replace(netloc=f"{credentials}127.0.0.1:{proxy.port}").geturl()
        site = own_site(env={"DATABASE_URL": relayed})

        @contextmanager
        def lost_database():
            proxy.is_cut = True
            yield
            assert error_of(site.agent().get("/sessions")) == (503, "unavailable")
            proxy.is_cut = False

        live_through(lost_database, site, model)
        assert "Traceback" not in site.server.log
