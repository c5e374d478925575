"""A PostgreSQL database that lasts as long as one measurement."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit


@contextmanager
def scratch_database(url: str | None, keep: Callable[[], bool] = lambda: False) -> Iterator[str]:
    """Yield the URL of a new database on that server. With no server it is "", for SQLite."""
    if not url:
        yield ""
        return
    import psycopg

    name = f"agentserve_benchmark_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(url)._replace(path=f"/{name}").geturl()
        finally:
            if not keep():
                server.execute(f"DROP DATABASE {name} WITH (FORCE)")
