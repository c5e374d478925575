"""Dumps and loads a PostgreSQL database with its own client programs."""

import os
import shutil
import subprocess
from pathlib import Path

from agentserve import pgbouncer
from agentserve.backup import BackupError

_TABLES = "FROM pg_tables WHERE schemaname = current_schema()"
# pg_restore drops only what its dump has, and a later release's tables would be in the way.
_DROP_TABLES = f"""
DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT tablename {_TABLES} LOOP
        EXECUTE format('DROP TABLE IF EXISTS %I CASCADE', name);
    END LOOP;
END $$
"""
_PSQL = ("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1")


class Postgres:
    def __init__(self, url: str) -> None:
        try:
            from psycopg import ProgrammingError, conninfo
        except ImportError:
            raise BackupError("PostgreSQL needs agentserve's `postgres` extra.") from None
        try:
            options = {"connect_timeout": 10, **conninfo.conninfo_to_dict(url)}
        except ProgrammingError:
            raise BackupError("DATABASE_URL is no valid PostgreSQL URL.") from None
        _refuse_transaction_pooling(conninfo.make_conninfo("", **options))
        # Every user of the machine can read a command's arguments.
        password = options.pop("password", None)
        options.pop("sslpassword", None)
        self._env = os.environ | ({"PGPASSWORD": str(password)} if password else {})
        self._env.pop("DATABASE_URL", None)
        self._target = ["--no-password", f"--dbname={conninfo.make_conninfo('', **options)}"]

    def dump(self, file: Path) -> None:
        self._run("pg_dump", *self._target, "--format=custom", "--compress=0", f"--file={file}")

    def has_tables(self) -> bool:
        return self._count(_TABLES) > 0

    def other_connections(self) -> int:
        return self._count(
            "FROM pg_stat_activity WHERE datname = current_database() AND usename IS NOT NULL "
            "AND backend_type IS DISTINCT FROM 'autovacuum worker' AND pid <> pg_backend_pid()"
        )

    def write_script(self, dump: Path, script: Path) -> None:
        """Turn a dump into SQL, which also shows that it is whole."""
        options = ["--clean", "--if-exists", "--no-owner", "--no-privileges", "--no-comments"]
        self._run("pg_restore", *options, f"--file={script}", str(dump))

    def replace_with(self, script: Path) -> None:
        """One transaction, so a failure leaves the database as it was."""
        steps = [f"--command={_DROP_TABLES}", f"--file={script}"]
        self._run(*_PSQL, *self._target, "--single-transaction", *steps)

    def _count(self, rows: str) -> int:
        query = f"--command=SELECT count(*) {rows}"
        return int(self._run(*_PSQL, *self._target, "--tuples-only", query))

    def _run(self, program: str, *arguments: str) -> str:
        if not shutil.which(program):
            raise BackupError(
                f"{program} is not on PATH, and DATABASE_URL is set. Install PostgreSQL's client "
                "programs (postgresql-client on Debian), no older than the database server."
            )
        done = subprocess.run(
            [program, *arguments], env=self._env, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise BackupError(f"{program} failed: {done.stderr.strip()[-2000:]}")
        return done.stdout


def _refuse_transaction_pooling(target: str) -> None:
    """A dump and its script empty their session's `search_path`, and a server would inherit it."""
    import psycopg

    try:
        with psycopg.connect(target, autocommit=True) as one:
            if not pgbouncer.is_pooled(one):
                return
            with psycopg.connect(target, autocommit=True) as other:
                shared = pgbouncer.shares_sessions(one, other)
    except psycopg.Error as error:
        raise BackupError(f"Cannot reach the database at DATABASE_URL: {error}") from None
    if shared:
        raise BackupError(
            "DATABASE_URL leads to a pooler in transaction mode, where PostgreSQL's programs "
            "would break its other clients. For this command, set it to PostgreSQL's own address."
        )
