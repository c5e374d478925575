"""Nothing large waits for Python's collector, which counts objects and not bytes."""

from agentserve.testing import call, fail, say
from tests.servers import ok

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
    "uncollected": '''
import gc

gc.disable()

@tool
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
''',
}


def test_large_requests_prompts_and_replies_are_freed_with_the_collector_off(
    own_site, model, tmp_path
):
    (tools := tmp_path / "probe/agent/tools").mkdir(parents=True)
    (tools.parent / "instructions.md").write_text("Help.")
    for name, code in TOOLS.items():
        (tools / f"{name}.py").write_text(f"from agentserve import tool\n{code}")
    agent = own_site(tmp_path).agent("probe")

    def uncollected():
        return ok(agent.call("uncollected"))["result"]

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

    assert uncollected() == []
