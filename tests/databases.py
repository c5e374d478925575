"""A migrated database for each test server: SQLite, or PostgreSQL when DATABASE_URL is set."""

import os
import shutil
import uuid
from urllib.parse import urlsplit

from tests.preloading.launchers import COMMAND, SERVERS

# Moved aside, so that no server that a test starts shares the developer's own database.
if url := os.environ.pop("DATABASE_URL", None):
    os.environ["TEST_DATABASE_URL"] = url
POSTGRES_URL = os.environ.get("TEST_DATABASE_URL")


def administer(statement):
    import psycopg

    with psycopg.connect(POSTGRES_URL, autocommit=True) as connection:
        connection.execute(statement)


class Databases:
    """Migrates once, and hands out copies."""

    def __init__(self, folder):
        self.template = folder
        self.names = []
        env = self.empty()
        command = [*COMMAND, "manage", "--state-root", str(folder), "migrate", "-v0"]
        done = SERVERS.run(command, env=os.environ | env)
        assert done.returncode == 0, done.stderr

    def empty(self):
        """Return the environment of a database with no tables, for a new state root."""
        return self._create("") if POSTGRES_URL else {}

    def prepare(self, state_root):
        """Return the environment of a server whose state root this is."""
        if POSTGRES_URL:
            return self._create(f"TEMPLATE {self.names[0]}")
        self.copy_sqlite(state_root)
        return {}

    def copy_sqlite(self, state_root):
        """Spare a server on SQLite its migrations, which take longer than the rest of its start."""
        if not POSTGRES_URL:
            state_root.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.template / "db.sqlite3", state_root)

    def close(self):
        for name in self.names:
            administer(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")

    def _create(self, options):
        name = f"agentserve_test_{uuid.uuid4().hex}"
        administer(f"CREATE DATABASE {name} {options}")
        self.names.append(name)
        return {"DATABASE_URL": urlsplit(POSTGRES_URL)._replace(path=f"/{name}").geturl()}
