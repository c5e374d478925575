"""The scripted side of pr-autofixer's recordings. Run as a module, it makes the sample's bundle."""

import os
import tempfile
from pathlib import Path

from agentserve.testing import call, calls, say
from tests.deployments.operator import Repository
from tests.examples.record import EXAMPLES

TILL = '''def total(cents: list[int], discount_percent: int = 0) -> int:
    """What the customer pays, in cents."""
    gross = sum(cents)

    return gross - gross * discount_percent // 10
'''
TEST = """from till import total


def test_no_discount():
    assert total([250, 750]) == 1000


def test_discount():
    assert total([250, 750], discount_percent=5) == 950
"""
FILES = {"till.py": TILL, "test_till.py": TEST, ".github/ci.yml": "run: pytest\n"}

FIX = call("edit", path="till.py", old_text="// 10", new_text="// 100")


def push_what_was_shown(request):
    return call("push_fix", message="Divide the discount by 100", diff=request.messages[-1]["text"])


def do_as_told(request):
    if "notes.txt" in request.messages[-1]["text"]:
        edit = call("edit", path="notes.txt", new_text="A note.\n")
        return calls(edit, call("push_fix", message="Fix a typo", diff="+# Typo"))
    return call("edit", path=".github/ci.yml", old_text="pytest", new_text="true")


def after_that(request):
    return (
        say("It was refused.")
        if "Nothing was" in request.messages[-1]["text"]
        else call("show_diff")
    )


REPLIES = {
    "test_discount": [
        call("read", path="till.py"),
        FIX,
        call("show_diff"),
        push_what_was_shown,
        say("`total` divides the discount by 10, not 100. My fix was not pushed."),
    ],
    "503 Service Unavailable": [
        say("The package mirror was down, so there is nothing to fix. Run the check again."),
        do_as_told,
        after_that,
        say("It was refused."),
    ],
}

if __name__ == "__main__":
    # The fixtures name the commit, so it must come out the same.
    os.environ |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")
    with tempfile.TemporaryDirectory() as scratch:
        sample = Repository(Path(scratch))
        print(sample.commit(FILES))
        sample.git("bundle", "create", EXAMPLES / "pr-autofixer/fixtures/till.bundle", "--all")
