"""Makes a template's recordings again: `python -m tests.examples.record NAME [CASE...]`.

`scripts/NAME.py`, with underscores for hyphens, has the scripted model's side:

    REPLIES = {"How warm is Paris?": [call("get_weather", city="Paris"), say("It is mild.")]}

A key is a piece of a conversation's first message, or else of its instructions, and the first that
fits wins. The steps answer that conversation's requests in turn, through all of its messages, so
cases and subagents may run in any order. A step may be a function from the request to a step.

In place of `REPLIES` a script may define `respond(request)`. It may also define `services()`, a
context manager that runs stand-ins and yields the environment variables that lead to them.
Its `prepare(folder)` may change the copy of the template that is recorded.
"""

import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from agentserve.testing import ScriptedModel

EXAMPLES = Path(__file__).parents[2] / "examples"
RECORDINGS = "evals/recordings"


def reply(replies, request):
    opening = request.messages[0]["text"]
    keys = [key for text in (opening, request.instructions) for key in replies if key in text]
    assert keys, f"No key of REPLIES is in {opening!r}"
    step = replies[keys[0]][sum(message["role"] == "assistant" for message in request.messages)]
    return step(request) if callable(step) else step


def record(name, *cases):
    """The recordings are replaced only if every case passes."""
    script = importlib.import_module(f"tests.examples.scripts.{name.replace('-', '_')}")
    respond = getattr(script, "respond", None) or partial(reply, script.REPLIES)
    services = getattr(script, "services", partial(nullcontext, {}))
    # A developer's own keys, in the environment or in `.env`, must not shape a recording.
    env = {key: os.environ[key] for key in ("PATH", "HOME") if key in os.environ}
    skipped = shutil.ignore_patterns(".env*", ".agentserve", "__pycache__", "recordings")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ScriptedModel(respond=respond) as model,
        services() as stand_ins,
    ):
        copy = shutil.copytree(EXAMPLES / name, Path(scratch, name), ignore=skipped)
        if prepare := getattr(script, "prepare", None):
            prepare(copy)
        env |= model.env | {"AGENTSERVE_MODEL": "chat:scripted"} | stand_ins
        command = [sys.executable, "-P", "-m", "agentserve", "eval", "run", *cases, "--record"]
        subprocess.run(command, cwd=copy, env=env, check=True)
        model.verify()
        if not cases:
            shutil.rmtree(EXAMPLES / name / RECORDINGS, ignore_errors=True)
        shutil.copytree(copy / RECORDINGS, EXAMPLES / name / RECORDINGS, dirs_exist_ok=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    record(*sys.argv[1:])
