"""Callers that keep an agent busy, and a model that runs whichever tool a message names."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from agentserve.testing import call, say
from tests.servers import ok


def call_named_tool(request):
    last = request.messages[-1]
    is_result = last["role"] == "tool" or last["text"].startswith("[This is from the server")
    return say(last["text"]) if is_result else call(last["text"])


@contextmanager
def load(*callers):
    """Repeat each caller on a thread. Yields their results; any failure fails the block."""
    done, results = threading.Event(), []

    def repeat(caller):
        while not done.wait(0.1):
            results.append(caller())

    with ThreadPoolExecutor(len(callers)) as pool:
        running = [pool.submit(repeat, caller) for caller in callers]
        try:
            yield results
        finally:
            done.set()
        for each in running:
            each.result()


def kept_alive(operator, slug, name):
    """A caller of one tool that reuses its connection, as most clients do."""
    agent = operator.site.agent(slug, operator.own_token)
    client = httpx.Client(
        base_url=agent.base_url, headers=agent.headers, timeout=60, trust_env=False
    )
    operator.site.clients.append(client)
    return lambda: ok(client.post(f"/tools/{name}", json={"input": {}}))["result"]


def reply(chat):
    """Wait for a chat's turn to complete, and return what the model last said."""
    events = chat.settle()
    kinds = [event["type"] for event in events]
    assert "turn.completed" in kinds and "turn.failed" not in kinds, events
    return [e["data"]["text"] for e in events if e["type"] == "message.completed"][-1]
