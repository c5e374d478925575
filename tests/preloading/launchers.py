"""What is imported ahead for a command and for a server, and when a fork will not do."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE

from tests.preloading.process import ForkedProcess

COMMAND = [sys.executable, "-P", "-m", "agentserve"]
# The prefixes of the variables that Python, a C library or a preloaded module reads as it loads.
READ_AT_START = (
    *("PYTHON", "PYDANTIC_", "COVERAGE_", "HOME", "LANG", "LC_", "TMPDIR"),
    *("LD_", "GLIBC_", "MALLOC_", "OPENSSL_", "SSL", "_AGENTSERVE_WORKER"),
)


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


class Launcher:
    """Its process starts with the first command, and ends with this one."""

    def __init__(self, *modules):
        self.modules = modules
        self._env = _read_at_start(os.environ)
        self._requests, self._lock = None, threading.Lock()

    def popen(self, args, *, env, stdin, stdout, stderr, cwd=None, start_new_session=False):
        """Like `Popen`, which it calls wherever a fork would differ from a new interpreter."""
        is_ours = args[: len(COMMAND)] == COMMAND
        if not (sys.platform == "linux" and is_ours and _read_at_start(env) == self._env):
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            return subprocess.Popen(
                args, env=env, cwd=cwd, start_new_session=start_new_session, **streams
            )
        asked = {
            "arguments": args[len(COMMAND) :],
            "env": {name: os.fspath(value) for name, value in env.items()},
            "cwd": str(Path(cwd or ".").resolve(strict=True)),
            "new_session": start_new_session,
        }
        with ExitStack() as handed_over:
            report, theirs = _message_sockets()
            descriptors, ours = [handed_over.enter_context(theirs).fileno()], []
            for stream, mode in (stdin, "wb"), (stdout, "rb"), (stderr, "rb"):
                descriptor, end = _ends(stream, mode, handed_over)
                descriptors.append(descriptor)
                ours.append(end)
            socket.send_fds(self._connection(), [json.dumps(asked).encode()], descriptors)
        return ForkedProcess(args, report, *ours)

    def run(self, args, *, env, cwd=None, input=""):
        """Wait for the command, and return its status and output."""
        process = self.popen(args, env=env, cwd=cwd, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        try:
            outputs = process.communicate(input.encode(), timeout=100)
        finally:
            process.kill()
        # Decoded here, because text mode would hide a carriage return.
        return subprocess.CompletedProcess(args, process.returncode, *map(bytes.decode, outputs))

    def _connection(self):
        with self._lock:
            if not self._requests:
                self._requests, theirs = _message_sockets()
                program = [sys.executable, "-P", Path(__file__).with_name("parent.py")]
                with theirs:
                    # Python sets its streams up once, for the kind of file that they are then.
                    self._parent = subprocess.Popen(
                        [*program, str(theirs.fileno()), *self.modules],
                        env=self._env,
                        **dict.fromkeys(("stdin", "stdout", "stderr"), PIPE),
                        pass_fds=[theirs.fileno()],
                    )
                if not self._requests.recv(1):
                    raise RuntimeError(self._parent.communicate()[1].decode())
            return self._requests


def _message_sockets():
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


def _ends(stream, mode, handed_over):
    """Return the command's descriptor, and for a pipe the test's end as a file."""
    if stream != PIPE:
        return stream.fileno(), None
    reading, writing = os.pipe()
    theirs, ours = (reading, writing) if mode == "wb" else (writing, reading)
    handed_over.callback(os.close, theirs)
    return theirs, os.fdopen(ours, mode)


# Exactly what every command imports first, so that one which lacks an import still fails.
COMMANDS = Launcher("agentserve.cli")
# Every server imports these, and none needs Django's settings or installs Twisted's reactor.
SERVERS = Launcher(
    *COMMANDS.modules,
    *("agentserve.server.process", "agentserve.providers.client"),
    *("agentserve.providers.streaming.transport", "agentserve.harness.apis.catalogue"),
    *("agentserve.integrations.github.payloads", "agentserve.text.words"),
    *("django.contrib.admin", "django.core.mail", "django.views.debug"),
    *("psycopg", "requests", "yaml", "packaging.requirements"),
    *("twisted.internet.asyncioreactor", "twisted.internet.endpoints", "twisted.web.http"),
    "autobahn.twisted.websocket",
)
