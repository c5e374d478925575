"""Follows a tutorial's code blocks in order, as its reader would."""

import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.cli.shell import environment, read_until, started
from tests.docs.code_blocks import ROOT, blocks
from tests.servers import eventually

KEY = "sk-" + "k" * 40


class Reader(ExitStack):
    """`words` replace the placeholders on the page. On exit, its servers are stopped."""

    def __init__(self, name, folder, env, words=None):
        super().__init__()
        self.path, self.folder, self.words = ROOT / f"docs/tutorials/{name}.md", folder, words or {}
        self.env = env | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
            "AGENTSERVE_CONFIG_DIR": str(folder / "config"),
            "no_proxy": "*",
        }
        # This environment takes the place of the first block. The packaging tests install a wheel.
        install, *self.unread = blocks(self.path)
        assert "pip install" in install.text
        (folder / "venv").symlink_to(sys.prefix)
        self.lines, self.answers = [], ""
        self.agent_server = self.enter_context(ExitStack())

    def move_port(self, port):
        """Use a free port wherever the page has this one, and return its address."""
        held = self.enter_context(socket.socket())
        # This lets a server bind the port too, while the system gives it to nobody else.
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        self.words[port] = str(held.getsockname()[1])
        return f"http://127.0.0.1:{self.words[port]}"

    def filled(self, text):
        return re.sub("|".join(map(re.escape, self.words)), lambda m: self.words[m[0]], text)

    def next_text(self):
        return self.filled(self.unread.pop(0).text)

    def follow(self, last):
        """Go on through the command that starts with `last`, and return what that printed."""
        while True:
            while not self.lines:
                if self.unread[0].language == "sh":
                    self.lines = self.unread.pop(0).text.splitlines()
                else:
                    self.save()
            line = self.lines.pop(0)
            printed = self.type(self.filled(line.partition("    #")[0]))
            if line.startswith(last):
                return printed

    def save(self):
        """Save the next block in the file that its first line names, or else the text above it."""
        above = "\n".join(self.path.read_text("utf-8").splitlines()[: self.unread[0].line - 1])
        named = self.unread[0].language != "markdown"
        text = self.next_text()
        first_line = re.match(r"\{?# ([^\s,]+)(, at the end)?", text) if named else None
        path = self.folder / (first_line[1] if first_line else re.findall("`(.+?)`", above)[-1])
        if first_line and first_line[2]:
            text = path.read_text("utf-8-sig") + text
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
        return path

    def type(self, line):
        if re.match("agentserve (dev|serve)", line):
            return self._serve_agents(line.split()[1:])
        if re.search(r"runserver|http\.server", line):
            return self._serve_site(line.split()[1:])
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", line],
            cwd=self.folder,
            env=environment(self.env),
            input=self.answers,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        if moved := re.search(r"&& cd (\S+)", line):
            self.folder /= moved[1]
        return done.stdout

    def _serve_agents(self, arguments):
        """Stop the last server and start this one. Returns the link that it prints."""
        self.agent_server.close()
        env = self.env | {"AGENTSERVE_PORT": self.words["3000"]}
        server = self.agent_server.enter_context(started(*arguments, cwd=self.folder, env=env))
        before = "which signs you in: " if "dev" in arguments else "the first administrator: "
        read_until(server.stderr, before)
        return server.stderr.readline().strip()

    def _serve_site(self, arguments):
        port = self.words["8000"]
        arguments += ["--noreload", port] if "runserver" in arguments else []
        site = started(*arguments, cwd=self.folder, env=self.env, command=[sys.executable])
        self.enter_context(site)
        eventually(lambda: _is_listening(int(port)))


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
