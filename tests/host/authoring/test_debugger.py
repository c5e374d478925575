"""`breakpoint()` under `agentserve dev`, in a real terminal."""

import os
import pty
import re
import select
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agentserve.access import local_token
from tests.host.authoring.conftest import AGENTS, KEY
from tests.servers import Agent, eventually, ok

# The first terminal that a session's leader opens becomes its controlling one.
_IN_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.executable, sys.argv[1:])"


class Terminal:
    def __init__(self, folder, env):
        self.agents, self.state = shutil.copytree(AGENTS, folder / "agents"), folder / "state"
        self._own, theirs = pty.openpty()
        dev = ["-P", "-m", "agentserve", "dev", self.agents, "--port=0", "--state-root", self.state]
        command = [sys.executable, "-c", _IN_TERMINAL, sys.executable, *dev]
        self.process = subprocess.Popen(command, stdin=theirs, env=os.environ | env)
        os.close(theirs)
        self.screen, self._seen, self.pool = "", 0, ThreadPoolExecutor()

    def until(self, pattern):
        """Return what has been shown since the last match, up to the end of this one."""

        def found():
            while select.select([self._own], [], [], 0)[0]:
                self.screen += os.read(self._own, 2**16).decode(errors="replace")
            return re.compile(pattern).search(self.screen, self._seen)

        start, self._seen = self._seen, eventually(found).end()
        return self.screen[start : self._seen]

    def type(self, line):
        os.write(self._own, f"{line}\n".encode())

    def ask(self, line):
        self.type(line)
        return self.until(r"\(Pdb\) ")

    def post(self, path, **body):
        """Return the future of the answer."""

        def send():
            headers = {"Authorization": f"Bearer {local_token.read(self.state)}"}
            with Agent(headers=headers) as http:
                return ok(http.post(self.url + path, json=body))

        return self.pool.submit(send)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._own)
        self.pool.shutdown()


@pytest.fixture(scope="module")
def terminal(databases, scripted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dev")
    env = databases.prepare(folder / "state") | scripted.env
    env |= {"DESK_KEY": KEY, "AGENTSERVE_MODEL": "chat:scripted"}
    with closing(Terminal(folder, env)) as terminal:
        address = r"http://[\w.]+:\d+(?=\D)"
        terminal.url = re.search(address[:-6], terminal.until(address))[0]
        yield terminal


def outlast_the_timeouts(terminal):
    """Another agent's call runs meanwhile, and its own timeout still holds."""
    assert "timed out after 2.5 s" in terminal.post("/other/v1/tools/wait").result()["result"]


@pytest.mark.parametrize("tool", ["pause", "pause_loop"])
def test_a_tool_stops_at_a_prompt_and_does_not_time_out(terminal, tool):
    start = len(terminal.screen)
    answer = terminal.post(f"/desk/v1/tools/{tool}", input={"cents": 41})

    assert f"tools/{tool}.py(" in terminal.until(r"\(Pdb\) ")
    assert "82" in terminal.ask("p cents * 2")
    outlast_the_timeouts(terminal)
    terminal.ask("!cents = 99")
    while "-> return total" not in terminal.ask("next"):
        pass
    assert "[secret DESK_KEY]" in terminal.ask("import os; print(os.environ['DESK_KEY'])")
    terminal.type("continue")

    assert answer.result()["result"] == 100
    terminal.until("continue")
    assert not re.search("WARNING.*agent=desk|blocked", terminal.screen[start:])


def test_so_does_a_route(terminal):
    answer = terminal.post("/desk/v1/channels/door/pause", order="A1")

    assert "channels/door.py(" in terminal.until(r"\(Pdb\) ")
    terminal.ask("!body['order'] = 'B2'")
    outlast_the_timeouts(terminal)
    terminal.type("continue")

    assert answer.result() == {"order": "B2"}


def test_two_calls_take_turns_at_the_terminal(terminal):
    first = terminal.post("/desk/v1/tools/pause", input={"cents": 1})
    terminal.until(r"\(Pdb\) ")
    second = terminal.post("/desk/v1/tools/pause_loop", input={"cents": 2})
    outlast_the_timeouts(terminal)

    assert "pause_loop.py(" in terminal.ask("continue")
    terminal.type("continue")
    assert [each.result()["result"] for each in (first, second)] == [2, 3]


def test_stepping_out_of_a_tool_lets_it_end(terminal):
    answer = terminal.post("/desk/v1/tools/pause", input={"cents": 1})
    terminal.until(r"\(Pdb\) ")
    assert "--Return--" in terminal.ask("return")
    terminal.type("next")

    assert answer.result()["result"] == 2


def test_quitting_fails_the_call(terminal):
    answer = terminal.post("/desk/v1/tools/pause_loop", input={"cents": 1})
    terminal.until(r"\(Pdb\) ")
    terminal.type("quit")

    assert answer.result()["result"] == "BdbQuit"


def test_the_terminal_is_free_again_when_the_host_dies(terminal):
    answer = terminal.post("/desk/v1/tools/pause", input={"cents": 1})
    terminal.until(r"\(Pdb\) ")
    terminal.type("import os; os._exit(3)")
    assert "exited with status 3" in answer.result()["result"]

    answer = terminal.post("/desk/v1/tools/pause", input={"cents": 1})
    terminal.until(r"\(Pdb\) ")
    terminal.type("continue")
    assert answer.result()["result"] == 2


def test_a_saved_tool_is_reloaded_and_its_flushed_print_shows_at_once(terminal):
    (terminal.agents / "other/agent/tools/slow.py").write_text(
        "from agentserve import tool\n\n@tool\ndef slow() -> int:\n"
        '    """Wait."""\n    print("Working...", end="", flush=True)\n'
        "    import pdb; pdb.set_trace()\n    return 7\n"
    )
    terminal.until("(?i)reloaded")
    answer = terminal.post("/other/v1/tools/slow")

    terminal.until(r"\(Pdb\) ")
    eventually(lambda: terminal.until("") == "" and "Working.." in terminal.screen)
    terminal.type("continue")
    assert answer.result()["result"] == 7
