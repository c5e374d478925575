import json
import os
import signal
import subprocess
import sys
from subprocess import PIPE

import psutil
import pytest

from tests.preloading.launchers import COMMAND, COMMANDS, READ_AT_START, SERVERS
from tests.preloading.process import ForkedProcess

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux gets forks.")

PIPES = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
WHAT_IMPORTS_DO = """
import importlib, json, os, sys
read, get = set(), type(os.environ).__getitem__
type(os.environ).__getitem__ = lambda self, name: (read.add(name), get(self, name))[1]
for module in sys.argv[1:]:
    importlib.import_module(module)
threads = len(os.listdir("/proc/self/task"))
print(json.dumps([list(read), threads, "twisted.internet.reactor" in sys.modules]))
"""


def outcome(process):
    return process.communicate(b"", 100), process.returncode


@pytest.mark.parametrize("arguments", [["--version"], ["validate", "--dir", "."], ["unknown"]])
def test_a_fork_answers_as_a_new_interpreter_does(arguments, tmp_path):
    asked = {"args": [*COMMAND, *arguments], "env": dict(os.environ), "cwd": tmp_path, **PIPES}
    forked = COMMANDS.popen(**asked)
    assert isinstance(forked, ForkedProcess)
    assert outcome(forked) == outcome(subprocess.Popen(**asked))


def test_a_variable_that_python_reads_at_its_start_gets_a_new_interpreter():
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    (_, errors), _ = outcome(COMMANDS.popen([*COMMAND, "--version"], env=env, **PIPES))
    assert b"agentserve.cli" in errors


def test_a_killed_fork_reports_its_signal_and_is_then_gone(tmp_path):
    shell = [*COMMAND, "manage", "--state-root", str(tmp_path), "shell"]
    forked = COMMANDS.popen(shell, env=dict(os.environ), **PIPES)
    with forked.stdin, forked.stdout, forked.stderr:
        with pytest.raises(subprocess.TimeoutExpired):
            forked.wait(0)
        forked.kill()
        assert forked.wait() == -signal.SIGKILL
    assert not psutil.pid_exists(forked.pid)


def test_what_is_imported_ahead_reads_no_setting_and_starts_nothing():
    command = [sys.executable, "-P", "-c", WHAT_IMPORTS_DO, *SERVERS.modules]
    output = subprocess.check_output(command, env=os.environ | {"AGENTSERVE_PORT": "1"})
    read, threads, has_reactor = json.loads(output)
    settings = [name for name in read if "AGENTSERVE" in name]
    assert [name for name in settings if not name.startswith(READ_AT_START)] == []
    assert (threads, has_reactor) == (1, False)
