"""Runs the command in a process of its own, on a small shop agent, as a user would."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

from tests.preloading.launchers import COMMAND, COMMANDS

SHOP = {
    "instructions.md": "You run a shop.\n",
    "agent.py": """\
from agentserve import Agent

agent = Agent(model="chat:scripted", tools=["ask"])
""",
    "tools/add.py": '''\
from agentserve import tool


@tool(effect="read")
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b
''',
    "tools/look.py": '''\
from agentserve import Context, tool


@tool(effect="read")
def look(ctx: Context, path: str) -> dict:
    """Give a workspace file and the time."""
    return {"text": (ctx.workspace / path).read_bytes().decode(), "year": ctx.now().year}
''',
    "tools/report.py": '''\
from agentserve import File, tool


@tool(effect="read")
def report(name: str) -> File:
    """Make the sales report."""
    return File(b"day,sales", name=name)
''',
    "tools/refund.py": '''\
from agentserve import tool


@tool(needs_approval=True)
def refund(ledger: str, note: str = "") -> str:
    """Write a refund in a ledger."""
    with open(ledger, "a") as file:
        file.write("refund\\n")
    return "refunded"
''',
}


def write_shop(folder, **changes):
    for name, text in (SHOP | changes).items():
        (folder / "agent" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "agent" / name).write_text(text)
    return folder


def environment(extra=None):
    """The developer's own settings and database must not reach a test."""
    foreign = ("AGENTSERVE_", "DATABASE_URL", "DJANGO_", "OPENAI_", "ANTHROPIC_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return kept | (extra or {})


def agentserve(*args, code=0, cwd=None, env=None, input="", command=COMMAND):
    done = COMMANDS.run([*command, *map(str, args)], cwd=cwd, env=environment(env), input=input)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == code, done.stdout + done.stderr
    return done


def printed(done):
    return json.loads(done.stdout)


@contextmanager
def started(*args, cwd=None, env=None, command=COMMAND):
    # A suite run in the background ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*command, *map(str, args)],
        cwd=cwd,
        env=environment(env),
        text=True,
        start_new_session=True,
        **pipes,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(stream, wanted):
    seen = ""
    while not seen.endswith(wanted):
        character = stream.read(1)
        assert character, f"The output ended without {wanted!r}: {seen}"
        seen += character
    return seen
