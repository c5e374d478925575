"""PostgreSQL and Redis, for the servers that use them: a database in each, and what they cost."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import psutil
import psycopg

from benchmarks.compare import usage
from benchmarks.compare.servers import Unavailable
from benchmarks.databases import scratch_database


@dataclass(frozen=True)
class Services:
    database_url: str
    redis_url: str

    @classmethod
    def from_environment(cls) -> "Services":
        return cls(
            os.environ.get("DATABASE_URL") or "postgresql://postgres@127.0.0.1/postgres",
            os.environ.get("REDIS_URL") or "redis://127.0.0.1:6379",
        )

    @contextmanager
    def scratch(self) -> Iterator["Services"]:
        """Yield the same services with an empty database in each."""
        with ExitStack() as stack:
            try:
                database_url = stack.enter_context(scratch_database(self.database_url))
            except psycopg.Error as error:
                raise Unavailable(f"Set DATABASE_URL to a PostgreSQL server: {error}") from None
            try:
                redis_url = stack.enter_context(_scratch_redis(self.redis_url))
            except OSError as error:
                raise Unavailable(f"Set REDIS_URL to a Redis server: {error}") from None
            yield Services(database_url, redis_url)

    def postmaster(self) -> psutil.Process:
        with psycopg.connect(self.database_url) as connection, suppress(psutil.Error):
            backend = psutil.Process(connection.info.backend_pid)
            if "postgres" in backend.name() and (parent := backend.parent()):
                return parent
        raise Unavailable("PostgreSQL must run on this machine, so that its CPU can be counted.")

    def cpu_seconds(self, postmaster: psutil.Process) -> float:
        used = re.findall(r"used_cpu_(?:sys|user):([\d.]+)", _redis(self.redis_url, "INFO", "cpu"))
        return usage.cpu_seconds(postmaster) + sum(map(float, used))

    def connections(self) -> int:
        """How many connections others have to these two databases."""
        to_postgres = self._value(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE datname = current_database() AND backend_type = 'client backend'"
        )
        number = urlsplit(self.redis_url).path.strip("/")
        to_redis = _redis(self.redis_url, "CLIENT", "LIST").count(f" db={number} ")
        return int(to_postgres) - 1 + to_redis - 1

    def _value(self, query: str) -> Any:
        with psycopg.connect(self.database_url) as connection:
            return connection.execute(query).fetchall()[0][0]


@contextmanager
def _scratch_redis(url: str) -> Iterator[str]:
    """Redis has a fixed set of databases, so this borrows one that is empty."""
    for number in range(15, 0, -1):
        own = urlsplit(url)._replace(path=f"/{number}").geturl()
        if _redis(own, "DBSIZE") == "0" and _redis(own, "SETNX", "benchmark", "1") == "1":
            try:
                yield own
            finally:
                _redis(own, "FLUSHDB")
            return
    raise Unavailable("None of Redis's databases 1 to 15 is empty. Set REDIS_URL to another.")


def _redis(url: str, *command: str) -> str:
    """Run a command whose answer is one value."""
    parts = urlsplit(url)
    commands = [("SELECT", parts.path.strip("/")), command]
    if parts.password:
        commands.insert(0, ("AUTH", unquote(parts.username or "default"), unquote(parts.password)))
    address = (parts.hostname, parts.port or 6379)
    with socket.create_connection(address, timeout=30) as link, link.makefile("rb") as answers:
        for words in commands:
            encoded = (b"$%d\r\n%s\r\n" % (len(word), word) for word in map(str.encode, words))
            link.sendall(b"*%d\r\n%s" % (len(words), b"".join(encoded)))
            line = answers.readline().decode().strip()
            if line[:1] not in ("+", ":", "$"):
                raise OSError(f"Redis answered {line!r}")
        return answers.read(int(line[1:])).decode() if line[0] == "$" else line[1:]
