"""A model that does as each message says, and a way to run evals that are written in a test."""

import itertools
import json
import re
import textwrap
import threading
from pathlib import Path

from agentserve.loader.evals.suite import load_evals
from agentserve.testing import ScriptedModel, call, calls, fail, say
from evals.runner import run
from evals.server_client import AgentUnderTest

CLERK = Path(__file__).parent / "agents" / "clerk"
SECRET = "clerk-key-0123456789"
ENV = {"CLERK_KEY": SECRET, "AGENTSERVE_MODEL_RETRIES": "0"}

_HEAD = "import asyncio, re, time\nfrom agentserve import *\n"
_HEAD += "from tests.evals.instructed_model import do\n"


def do(*steps):
    """A message. Each step is a reply's text, or a dict of tools to call, or a list of those."""
    return json.dumps(steps)


class InstructedModel(ScriptedModel):
    def __init__(self):
        super().__init__(respond=self._obey)
        self.release, self.down, self._numbers = threading.Event(), False, itertools.count()

    def _obey(self, request):
        messages = request.messages
        if self.down:
            return fail(503)
        if request.wants_summary:
            return say("They talked.")
        if request.instructions.startswith("You judge"):
            rubric = json.loads(messages[0]["text"])["rubric"]
            verdict = json.dumps({"reason": "So it reads.", "met": "polite" in rubric})
            if "cut off" in rubric:
                return say(verdict, finish="length")
            return say("I wonder." if "wonder" in rubric else f"```json\n{verdict}\n```")
        last = max(n for n, message in enumerate(messages) if message["role"] == "user")
        # The steps have a line of their own, among whatever is said of the message's files.
        if not (steps := re.search(r'^\[[\["{\]].*', messages[last]["text"], re.MULTILINE)):
            return say(f"Heard {len(messages)}.")
        done = sum(message["role"] == "assistant" for message in messages[last:])
        step = json.dumps([*json.loads(steps[0]), "Done."][done])
        # $ID and $DAY stand for the ones in the last result, and $N is never the same.
        for name, pattern in ("$ID", r"\w{8}-[\w-]{27}"), ("$DAY", r"\d{4}-\d\d-\d\d"):
            step = step.replace(name, "".join(re.findall(pattern, messages[-1]["text"])[:1]))
        step = json.loads(step.replace("$N", str(next(self._numbers))))
        if isinstance(step, str):
            if step == "Half a":
                return say(step, finish="length")
            return say(step, hold=self.release if step == "Hold on." else None)
        listed = step if isinstance(step, list) else [step]
        return calls(*(call(name, **input) for each in listed for name, input in each.items()))


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = (_HEAD * name.endswith(".py") + textwrap.dedent(content)).encode()
        (root / name).write_bytes(content)
    return root


def run_all(root, site, recordings=None, **options):
    with load_evals(root) as suite:
        subject = AgentUnderTest(f"{site.url}/clerk", slug="clerk")
        return run(
            suite, suite.cases, subject, recordings=recordings and recordings(suite), **options
        )


def by_name(result):
    """Each case's first attempt, by its function's name."""
    return {case.id.rpartition("/")[2]: case.attempts[0] for case in result.results}


def faults(result):
    attempts = (attempt for case in result.results for attempt in case.attempts)
    return [(a.case_id, a.error, [c for c in a.checks if not c.ok]) for a in attempts if not a.ok]
