"""In transaction mode each transaction may get another of PostgreSQL's sessions."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from agentserve.testing import call, say
from tests.cli.shell import agentserve
from tests.cluster.services import PgBouncer
from tests.console.admin.staff import ADD_USERS, SESSIONS, log_in_as
from tests.servers import AGENTS, ServerProcess, data, ok

pytestmark = [pytest.mark.postgres, pytest.mark.pgbouncer]


def leftovers(pooler):
    """What the pool's sessions have kept from their clients, in the order of the query."""
    import psycopg

    query = """SELECT current_setting('idle_in_transaction_session_timeout'),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
        (SELECT count(*) FROM pg_cursors WHERE is_holdable), current_schema()"""
    with ExitStack() as stack:
        clients = [stack.enter_context(psycopg.connect(pooler.url)) for _ in range(pooler.size)]
        return {client.execute(query).fetchone() for client in clients}


CLEAN = {("0", 0, 0, "public")}


@pytest.mark.timeout(300)
def test_two_nodes_start_together_and_work_and_leave_nothing_in_the_pool(
    databases, model, tmp_path
):
    with PgBouncer(databases.empty()["DATABASE_URL"]) as pooler, ExitStack() as stack:
        env = model.env | {"DATABASE_URL": pooler.url}

        def start(_):
            stack.callback((site := ServerProcess(AGENTS, tmp_path, env, {})).close)
            return site

        with ThreadPoolExecutor() as threads:
            one, other = threads.map(start, range(2))
        model.add(call("refund", order="A1", cents=5), say("Refunded."))
        chat = one.agent().start("Refund")
        call_id = chat.wait_for("approval.requested")["callId"]
        ok(other.agent().post(f"{chat.path}/approvals/{call_id}", json={"decision": "approve"}))
        assert data(chat.settle(), "turn.completed")[0]["result"] == "Refunded."

        one.manage("shell", "-c", ADD_USERS)
        root = log_in_as(other, "root")
        assert chat.id in root.act(SESSIONS, "export_csv", chat.id).text
        assert "operator" in root.read("/admin/auth/user/1/change/")
        stack.close()
        assert leftovers(pooler) == CLEAN


def test_a_backup_is_refused_in_transaction_mode_and_made_in_session_mode(databases, tmp_path):
    url = databases.prepare(tmp_path)["DATABASE_URL"]
    (tmp_path / "state").mkdir()
    place = [tmp_path / "backup.tar.gz", "--state-root", tmp_path / "state"]
    with PgBouncer(url, "session") as pooler:
        agentserve("backup", *place, env={"DATABASE_URL": pooler.url})
    with PgBouncer(url) as pooler:
        for command in ("backup", "restore"):
            refused = agentserve(command, *place, env={"DATABASE_URL": pooler.url}, code=1)
            assert "transaction mode" in refused.stderr
        assert leftovers(pooler) == CLEAN
