"""The scripted side of demo's recordings. Run as a module, it makes the sample's bundle."""

import os
import tempfile
from pathlib import Path

from agentserve.testing import call, say
from tests.deployments.operator import Repository
from tests.examples.record import EXAMPLES

BEFORE = '''import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

PAGE = """<!doctype html><meta charset="utf-8"><title>Basket</title>
<style>body {{ font: 24px sans-serif; margin: 60px }} input, button {{ font: inherit }}</style>
<h1>Your basket</h1>
<p>Teapot, 40.00</p>
{}"""


def basket(query):
    return "<p>Total: 40.00</p>"


class Basket(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(PAGE.format(basket(parse_qs(urlsplit(self.path).query))).encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Basket).serve_forever()
'''
AFTER = BEFORE.replace(
    '    return "<p>Total: 40.00</p>"\n',
    """    if query.get("code") == ["SPRING"]:
        return '<p style="background: #b7f0c0; padding: 20px">10% off. Total: 36.00</p>'
    field = '<label>Discount code <input name="code"></label>'
    return f"<p>Total: 40.00</p><form>{field} <button>Apply</button></form>"
""",
)


def step(action, target, caption="A step", **more):
    return {"action": action, "target": target, "caption": caption} | more


WALKTHROUGH = [
    step("open", "/", "The basket has a new field"),
    step("fill", "Discount code", "Enter a code", value="SPRING"),
    step("click", "Apply", "Apply it"),
    step("see", "Total: 36.00", "The total drops by 10%"),
]

REPLIES = {
    "Add discount codes": [
        call("record", steps=WALKTHROUGH),
        call("post_comment", text="The code SPRING takes 10% off the basket's total."),
        say("That is the demo."),
    ],
    "Say how to start the app": [
        call("post_comment", text="Only the README changes.", with_recording=False),
        say("There is nothing to show."),
        call("post_comment", text="Here it is."),
        call("record", steps=[step("open", "file:///workspace/app.py")]),
        say("Both were refused."),
    ],
}

if __name__ == "__main__":
    # The fixtures name the commits, so they must come out the same.
    os.environ |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")
    with tempfile.TemporaryDirectory() as scratch:
        sample = Repository(Path(scratch))
        sample.commit({"app.py": BEFORE})
        for files in {"README.md": "Run `PORT=8000 python3 app.py`.\n"}, {"app.py": AFTER}:
            print(sample.commit(files), sample.git("diff", "HEAD^", "HEAD"), sep="\n")
        sample.git("bundle", "create", EXAMPLES / "demo/fixtures/basket.bundle", "--all")
