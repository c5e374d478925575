"""The nodes of one cluster, started by the commands that an operator types."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import psutil

from agentserve.server_handle import Server
from tests.servers import ServerProcess, eventually

LEASE = 3


class Cluster:
    def __init__(self, agents, folder, env):
        self.agents, self.folder, self.nodes = agents, folder, []
        self.env = {"AGENTSERVE_LEASE_SECONDS": str(LEASE)} | env

    def launch(self, *command, state_root=None, **env):
        """Return at once, so that nodes start side by side. `ready()` waits."""
        node = Node(self.agents, self.folder, self.env | env, {"command": command}, state_root)
        self.nodes.append(node)
        return node

    def connect(self):
        import psycopg

        return psycopg.connect(self.env["DATABASE_URL"])

    def query(self, sql, *parameters):
        with self.connect() as database:
            return database.execute(sql, parameters).fetchall()

    def id_of(self, node):
        [(found,)] = self.query("SELECT id FROM agent_sessions_node WHERE pid = %s", node.pid)
        return found

    def problem_of(self, node):
        return self.query("SELECT problem FROM agent_sessions_node WHERE pid = %s", node.pid)[0][0]

    def close(self):
        """pytest shows the logs if the last test failed."""
        for node in self.nodes:
            print(f"Process {node.pid}, status {node.server.process.poll()}:\n{node.server.log}")
            node.close()


class Node(ServerProcess):
    def start(self):
        own = {"AGENTSERVE_PORT": "0", "AGENTSERVE_EXIT_WITH_STDIN": "1"}
        places = ["--dir", str(self.path), "--state-root", str(self.state_root)]
        log = tempfile.TemporaryFile()  # noqa: SIM115 (the handle closes it)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "agentserve", *self.flags["command"], *places],
            env={k: v for k, v in (os.environ | own | self.env).items() if v is not None},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        )
        self.server, self.pid = Server(process, log, self.state_root, None), process.pid

    def ready(self):
        def address():
            assert self.server.process.poll() is None, self.server.log
            return re.search(r"agentserve is .* at (http://[\d.:]+)", self.server.log)

        self.url = eventually(address, 90)[1]
        return self

    def probe(self, name):
        return self.agent().get(f"{self.url}/{name}")

    def becomes_ready(self):
        """On a busy machine, one slow write is enough for a node to answer 503 for a moment."""
        return eventually(lambda: self.probe("readyz").status_code == 200)

    @contextmanager
    def paused(self):
        self.server.process.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: psutil.Process(self.pid).status() == psutil.STATUS_STOPPED)
            yield
        finally:
            self.server.process.send_signal(signal.SIGCONT)
