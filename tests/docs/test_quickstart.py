"""Follows the quickstart to the letter, against a scripted model and the stand-in for GitHub."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx

from agentserve.testing import ScriptedModel, call, say
from tests.channels_app.github.stand_in import TOKEN, StandIn
from tests.cli.shell import environment, read_until, started
from tests.docs.code_blocks import ROOT, blocks
from tests.servers import eventually

REVIEW = "prices.py no longer divides by 100."
KEY = "sk-" + "k" * 40


def review(request):
    steps = [call("read", path="changes.diff"), call("post_review", text=REVIEW), say("Posted.")]
    return steps[sum(message["role"] == "assistant" for message in request.messages)]


class Reader:
    """Takes the page's blocks in order, and types their own words for its placeholders."""

    def __init__(self, folder, env, words, servers):
        self.folder, self.env, self.words, self.servers = folder, env, words, servers
        # The packaging tests cover the first block, which installs.
        self.unread = blocks(ROOT / "docs/tutorials/quickstart.md")[1:]
        self.lines = []

    def follow(self, last):
        """Go on through the command that starts with `last`, and return what that printed."""
        while True:
            while not self.lines:
                self.read(self.unread.pop(0))
            line = self.lines.pop(0)
            printed = self.type(self.filled(line.partition("    #")[0]))
            if line.startswith(last):
                return printed

    def filled(self, text):
        return re.sub("|".join(map(re.escape, self.words)), lambda m: self.words[m[0]], text)

    def read(self, block):
        if block.language == "sh":
            self.lines = block.text.splitlines()
            return
        named = re.match(r"# (\S+)\n", block.text)
        path = self.folder / (named[1] if named else "agent/instructions.md")
        path.write_text(self.filled(block.text), encoding="utf-8-sig", newline="\r\n")

    def type(self, line):
        if re.match("agentserve (dev|serve)", line):
            return self.serve(line.split()[1:])
        answers = f"{KEY}\n{TOKEN}\n" if "secrets set" in line else ""
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", line],
            cwd=self.folder,
            env=environment(self.env),
            input=answers,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        if moved := re.search(r"&& cd (\S+)", line):
            self.folder /= moved[1]
        return done.stdout

    def serve(self, arguments):
        self.servers.close()
        server = self.servers.enter_context(
            started(*arguments, "--port", "0", cwd=self.folder, env=self.env)
        )
        read_until(server.stderr, "http://127.0.0.1:")
        port = re.match(r"\d+", server.stderr.readline())[0]
        self.words["127.0.0.1:3001"] = f"127.0.0.1:{port}"
        return f"http://127.0.0.1:{port}"


def test_the_quickstart_ends_with_a_posted_review_and_a_deployed_reviewer(tmp_path):
    with StandIn() as fake_github, ScriptedModel(respond=review) as model, ExitStack() as servers:
        repo = fake_github.repository()
        repo.open()
        env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
            "GITHUB_API_URL": fake_github.url,
            "OPENAI_BASE_URL": model.env["OPENAI_BASE_URL"],
            "AGENTSERVE_CONFIG_DIR": str(tmp_path / "config"),
        }
        words = {"OWNER/REPO#7": f"{repo.name}#1", "OWNER/REPO": repo.name}
        words |= {"YOUR_KEY": KEY, "YOUR_TOKEN": TOKEN}
        words |= {"GitHubChannel(": "GitHubChannel(poll_interval=0.3, "}
        reader = Reader(tmp_path, env, words, servers)

        assert reader.follow("agentserve validate").endswith("reviewer: ok\n")
        assert "1 passed" in reader.follow("agentserve eval --replay")
        assert (len(model.requests), fake_github.requests) == (2, [])

        url = reader.follow("agentserve dev")
        reader.follow("agentserve github replay")
        waiting = eventually(lambda: httpx.get(f"{url}/reviewer/v1/approvals").json()["approvals"])
        assert REVIEW in reader.follow("agentserve approvals")
        assert repo.reviews == []
        words["CALL_ID"] = waiting[0]["callId"]
        reader.follow("agentserve approvals approve")
        assert eventually(lambda: repo.reviews)[0]["body"].startswith(REVIEW)

        assert "/reviewer" in reader.follow("agentserve deploy")
        # The first poll only sets the cursor, so wait for the second.
        polls = len(fake_github.seen("GET", "/pulls$"))
        eventually(lambda: len(fake_github.seen("GET", "/pulls$")) > polls + 1)
        repo.ahead += 2
        repo.open("Add a cache")
        (listing,) = reader.unread.pop().text.splitlines()
        eventually(lambda: REVIEW in reader.type(listing))
        assert (reader.unread, len(repo.reviews)) == ([], 1)
