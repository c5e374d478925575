"""A Redis, a PostgreSQL and a PgBouncer that belong to one test module, which may restart them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.requirements import find_initdb, find_pgbouncer
from tests.servers import eventually


class _Service:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder = tempfile.mkdtemp(prefix="agentserve-test-")
        self.options = {"cwd": self.folder, "stdout": subprocess.DEVNULL}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self.process = subprocess.Popen(self.command, **self.options)
        eventually(self.answers)

    def stop(self):
        """PostgreSQL takes this signal for a fast shutdown, as `pg_ctl restart` makes."""
        self.process.send_signal(signal.SIGINT)
        self.process.wait()


class Redis(_Service):
    def __init__(self):
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port)]
        self.command += ["--save", ""]

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class Postgres(_Service):
    def __init__(self):
        super().__init__()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self.folder, "nobody")
            self.options["user"] = "nobody"
        initdb = find_initdb()
        plain = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        subprocess.run([initdb, "data", "--no-sync", *plain], check=True, **self.options)
        self.command = [initdb.with_name("postgres"), "-D", "data", "-F", "-k", ""]
        self.command += ["-h", "127.0.0.1", "-p", str(self.port)]

    def answers(self):
        import psycopg

        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True


class PgBouncer(_Service):
    """Pools `size` connections to one database, and hands them out in turn."""

    size = 4

    def __init__(self, database_url, mode="transaction"):
        from psycopg.conninfo import conninfo_to_dict, make_conninfo

        super().__init__()
        self.url = f"postgresql://anyone@127.0.0.1:{self.port}/pooled"
        Path(self.folder, "pgbouncer.ini").write_text(
            f"[databases]\npooled = {make_conninfo(**conninfo_to_dict(database_url))}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            f"unix_socket_dir =\nauth_type = any\npool_mode = {mode}\n"
            f"default_pool_size = {self.size}\nserver_round_robin = 1\n"
        )
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self.folder, "nobody")
            self.options["user"] = "nobody"
        self.command = [find_pgbouncer(), "--quiet", "pgbouncer.ini"]

    answers = Postgres.answers

    def stop(self):
        """On SIGINT it would wait for its clients."""
        self.process.kill()
        self.process.wait()
