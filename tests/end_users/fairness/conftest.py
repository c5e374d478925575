"""A server of their own, whose limits are small enough to reach."""

import threading
from contextlib import closing

import pytest

from agentserve.testing import ScriptedModel, call, say
from tests.servers import ok

SETTINGS = {
    "max_node_turns": 4,
    "max_user_turns": 1,
    "max_queued_turns": 12,
    "max_user_queued_turns": 4,
    "max_user_streams": 2,
    "max_visitor_streams": 3,
}
COMMON = [
    'model = {id = "chat:m", price = {input = 0, output = 0.01}}',
    'tools = ["task"]',
    "users.visitors = true",
]
AGENTS = {
    "narrow/agent": [*COMMON, "max_running_turns = 1"],
    "narrow/agent/subagents/clerk": ['description = "Files."'],
    "wide/agent": COMMON,
    "other/agent": COMMON,
}


class Turns:
    """Starts turns whose message is their name, and notes the order in which the model is asked."""

    def __init__(self, model):
        self.model, self.chats, self._gates = model, [], {}
        model.respond = self._respond

    def _respond(self, request):
        name = request.messages[-1].get("text", "")
        if name == "delegate":
            return call("task", subagent="clerk", prompt="subagent")
        return say("Done.", hold=self._gates.get(name))

    def queue(self, agent, *names):
        self.chats += [agent.start(name) for name in names]
        return self.chats[-1]

    def gate(self, name):
        """The turn of this name runs until the gate is set."""
        return self._gates.setdefault(name, threading.Event())

    def hold(self, agent, name):
        gate, asked = self.gate(name), len(self.model.requests)
        self.queue(agent, name)
        self.model.wait_for_requests(asked + 1)
        return gate

    def order(self):
        """What the model was asked, without the turns that were held."""
        last = [request.messages[-1] for request in self.model.requests]
        names = ["resumed" if each["role"] == "tool" else each["text"] for each in last]
        return [name for name in names if name not in self._gates]

    def finish(self):
        for gate in self._gates.values():
            gate.set()
        while self.chats:
            self.chats.pop().settle()
        return self.order()


@pytest.fixture(scope="package")
def provider():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def turns(provider):
    yield (turns := Turns(provider))
    turns.finish()
    provider.verify()
    provider.reset()


@pytest.fixture(scope="package")
def small_site(make_site, provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fairness")
    for name, lines in AGENTS.items():
        (path := folder / name).mkdir(parents=True)
        (path / "instructions.md").write_text("Help.")
        (path / "agent.toml").write_text("\n".join(lines))
    with closing(make_site(folder, provider.env, **SETTINGS)) as site:
        yield site


@pytest.fixture(scope="package")
def user_of(small_site):
    token = small_site.create_token("backend", "chat", "users")

    def client(slug, user_id, node=small_site):
        return node.agent(slug, token, **{"X-Agent-User": user_id})

    return client


@pytest.fixture(scope="package")
def second_service(small_site):
    """Unlike an end user's, its turns never wait for the runner's poll, so their order is exact."""
    return small_site.agent("narrow", small_site.create_token("second", "chat"))


@pytest.fixture(scope="package")
def visitors(small_site):
    """Three visitors for each of two agents."""

    def visitor(slug):
        return small_site.agent(slug, ok(small_site.bare_agent(slug).post("/visitors"))["token"])

    return {slug: [visitor(slug) for _ in range(3)] for slug in ("narrow", "wide")}
