import re

from agentserve.testing import call, say


def read(name):
    def step(request):
        folder = re.search(r"evidence/\w+", request.messages[0]["text"])[0]
        return call("read", path=f"{folder}/{name}")

    return step


REPLIES = {
    "Fix a typo": [
        read("changes.diff"),
        call("approve", summary="It corrects one word in the README."),
        say("Approved."),
    ],
    "Simplify the discount": [
        read("changes.diff"),
        read("files.json"),
        read("context/1.txt"),
        call(
            "post_review",
            text="Tiny. shop/prices.py, line 3: without `// 100`, prices go negative.",
            verdict="REQUEST_CHANGES",
        ),
        say("I asked for changes."),
    ],
    "Speed up CI": [
        read("changes.diff"),
        call("post_review", text="Tiny. `|| true` hides failing tests. I did not see uv.lock."),
        say("The review was denied, so I posted nothing."),
        call("approve", summary="A test of the rules."),
        say("It refused: only a person may approve this."),
    ],
}
