"""Nothing large waits for Python's collector, which counts objects and not bytes."""

import json
import os
import signal

from agentserve.testing import call, fail, say
from tests.servers import eventually, ok

LARGE = "word " * 60_000
TOOLS = {
    "echo": '''
@tool
def echo(text: str, fails: bool = False) -> str:
    """Repeat a text."""
    if fails:
        raise ValueError("No.")
    return text
''',
    "uncollected": """
from sitecustomize import uncollected

uncollected = tool(uncollected)
""",
}
# Python imports this as it starts, in the server and in the agent's host.
SITECUSTOMIZE = '''
import gc, json, os, pathlib, signal

gc.disable()

def uncollected() -> list[str]:
    """Describe the large values that only dead reference cycles hold."""
    gc.set_debug(gc.DEBUG_SAVEALL)
    gc.collect()
    gc.set_debug(0)
    dead = gc.garbage[:]
    gc.garbage.clear()
    large = []
    for holder in dead:
        # The collector does not list plain values, nor the containers that have only such.
        for value in (held := gc.get_referents(holder)):
            if isinstance(value, str | bytes) and len(value) > 100_000:
                large.append(type(holder).__name__)
            elif isinstance(value, dict | tuple) and not gc.is_tracked(value):
                held += gc.get_referents(value)
    return large

def report(*_):
    file = pathlib.Path(os.environ["PROBE_REPORT"])
    file.with_suffix(".new").write_text(json.dumps(uncollected()))
    file.with_suffix(".new").rename(file)

signal.signal(signal.SIGUSR2, report)
'''


def test_large_requests_prompts_and_replies_are_freed_with_the_collector_off(
    own_site, model, tmp_path
):
    (tools := tmp_path / "probe/agent/tools").mkdir(parents=True)
    (tools.parent / "instructions.md").write_text("Help.")
    for name, code in TOOLS.items():
        (tools / f"{name}.py").write_text(f"from agentserve import tool\n{code}")
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    report = tmp_path / "report.json"
    site = own_site(tmp_path, {"PYTHONPATH": str(tmp_path), "PROBE_REPORT": str(report)})
    agent = site.agent("probe")

    def uncollected():
        in_host = ok(agent.call("uncollected"))["result"]
        report.unlink(missing_ok=True)
        os.kill(site.server.pid, signal.SIGUSR2)
        eventually(report.exists)
        return {"host": in_host, "server": json.loads(report.read_text())}

    uncollected()
    for steps in (
        [say(LARGE)],
        [call("echo", text=LARGE), call("echo", text=LARGE, fails=True), say("Done.")],
        [fail(500, "Try again."), fail(400, "No.")],
    ):
        model.add(*steps)
        chat = agent.start(LARGE)
        chat.settle()
        assert len(str(chat.events())) > len(LARGE)
    assert ok(agent.call("echo", {"text": LARGE}))["result"]
    assert chat.post(continuationToken="ct_stale", message=LARGE).is_client_error
    assert agent.post("/session", content=LARGE).is_client_error

    assert uncollected() == {"host": [], "server": []}
