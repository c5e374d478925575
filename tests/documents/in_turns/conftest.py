import base64

import pytest

from agentserve.testing import ScriptedModel
from benchmarks.log_rules import broken_rules

SECRET = "correct-horse-battery"
MODELS = {
    "chat": '"chat:scripted"',
    "responses": '"openai:scripted"',
    "anthropic": '"anthropic:scripted"',
    "blind": 'Model("openai:scripted", images=False)',
    "narrow": 'Model("anthropic:scripted", context_window=8000)',
    "backed": 'Model("anthropic:scripted", fallback=["chat:spare"])',
}
MAKE = '''import base64

from agentserve import Context, File, tool


@tool(effect="read")
def make(ctx: Context, name: str, data: str, copies: int = 1):
    """Make a file."""
    content = base64.b64decode(data).replace(b"KEY", ctx.secrets["SHOP_KEY"].encode())
    return [File(content, name)] * copies
'''
ROOM = """from agentserve import Channel, ChannelContext, File

channel = Channel(auth=lambda request: request.headers.get("X-From"))


@channel.post("/say")
async def say(ctx: ChannelContext, body: dict):
    files = [File(text.encode(), "note.txt") for text in body["notes"]]
    turn = await ctx.send("Hello.", key="room", attachments=files)
    return {"sessionId": turn.session_id}
"""


def encoded(content):
    return base64.b64encode(content).decode()


class Talk:
    """One session, with the script of each turn given beside its message."""

    def __init__(self, agent, model):
        self.agent, self.model, self.chat = agent, model, None

    def send(self, text, files, *steps):
        """Return the turn's events."""
        self.model.add(*steps)
        attachments = [{"name": name, "data": encoded(data)} for name, data in files.items()]
        if self.chat:
            self.chat.send(text, attachments=attachments)
            start = next(e["index"] for e in self.chat.events()[::-1] if "received" in e["type"])
        else:
            self.chat, start = self.agent.start(text, attachments=attachments), 0
        events = self.chat.settle()
        assert broken_rules(events) == []
        return events[start:]

    @property
    def last(self):
        return self.model.requests[-1]

    @property
    def said(self):
        return "\n".join(message["text"] for message in self.last.messages)


@pytest.fixture(scope="package")
def package_model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="package")
def readers_site(make_site, package_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers")
    for slug, model in MODELS.items():
        (agent := folder / slug / "agent").mkdir(parents=True)
        (agent / "instructions.md").write_text("Help.")
        tools = '["read", "ask"]' if slug == "chat" else "[]"
        (agent / "agent.py").write_text(
            "from agentserve import Agent, Model\n"
            f'agent = Agent(model={model}, tools={tools}, secrets=["SHOP_KEY"])\n'
        )
        if slug in ("chat", "responses", "anthropic"):
            (agent / "tools").mkdir()
            (agent / "tools" / "make.py").write_text(MAKE)
    (folder / "chat" / "agent" / "channels").mkdir()
    (folder / "chat" / "agent" / "channels" / "room.py").write_text(ROOM)
    site = make_site(folder, package_model.env | {"SHOP_KEY": SECRET}, dev=True)
    yield site
    site.close()


@pytest.fixture
def talk_to(readers_site, package_model):
    package_model.reset()
    package_model.respond = None
    yield lambda slug: Talk(readers_site.agent(slug), package_model)
    package_model.verify()
