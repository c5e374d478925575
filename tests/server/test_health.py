import http.client
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

from tests.servers import ok


@contextmanager
def locked_database(site):
    if url := site.env.get("DATABASE_URL"):
        import psycopg

        with psycopg.connect(url) as other:
            other.execute("LOCK TABLE agent_sessions_turn")
            yield
    else:
        with closing(sqlite3.connect(site.state_root / "db.sqlite3", timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield


def test_the_probes_answer_while_every_request_thread_waits_for_a_locked_database(own_site):
    site = own_site(request_threads=1)
    shop = site.agent()
    with ExitStack() as stack:
        stack.enter_context(locked_database(site))
        # More waits than the client has patience for. The server is killed before any of them ends.
        for _ in range(8):
            waiting = http.client.HTTPConnection(urlsplit(site.url).netloc)
            stack.callback(waiting.close)
            waiting.request("POST", "/shop/v1/session", '{"message": "Hi"}')
        for _ in range(20):
            assert ok(shop.get(f"{site.url}/healthz")) == {"ok": True}
        assert shop.head(f"{site.url}/healthz").status_code == 200
        assert shop.get(f"{site.url}/readyz").status_code in (200, 503)
        site.kill()
