"""One server for all tests of stored files. Its model does what the last message spells out."""

import json
from pathlib import Path
from uuid import uuid4

import pytest

from agentserve import File
from agentserve.testing import ScriptedModel, call, say
from tests.servers import Chat, data, ok

AGENTS = Path(__file__).parent / "agents"
STUDIO_KEY = "a-key-that-no-file-may-show"
MB = 2**20
LIMITS = {
    "max_attachments": 3,
    "max_attachment_bytes": 3 * MB,
    "max_tool_file_bytes": 6 * MB,
    "max_user_upload_bytes": 4 * MB,
    "max_visitor_upload_bytes": 5 * MB,
}


def order(tool, /, **input):
    """A message that has the model call a tool."""
    return f"DO {json.dumps([tool, input])}"


def respond(request):
    last = request.messages[-1]
    if last["role"] == "user" and "DO [" in last["text"]:
        (tool, input), _ = json.JSONDecoder().raw_decode(last["text"].partition("DO ")[2])
        return call(tool, **input)
    return say("Done.")


def unique(name="note.txt"):
    return File(uuid4().hex.encode(), name)


def start(agent, message, *files):
    body = {"message": message, "attachments": [file.as_json() for file in files]}
    return Chat(agent, ok(agent.post("/session", json=body)))


def attached(chat):
    received = data(chat.settle(), "message.received")
    return [ref for message in received for ref in message.get("attachments", ())]


def fetch(agent, ref, **options):
    return agent.get(agent.base_url.join(ref["url"]), **options)


def on_disk(site, file):
    """The stored files that have these bytes in them."""
    found = []
    for path in (site.state_root / "files").glob("*/*/*"):
        try:
            found += [path] if file.data in path.read_bytes() else []
        except FileNotFoundError:
            continue
    return found


@pytest.fixture(scope="package")
def studio_model():
    with ScriptedModel(respond=respond) as model:
        yield model


@pytest.fixture(scope="package")
def model_env(studio_model):
    return studio_model.env | {"STUDIO_KEY": STUDIO_KEY}


@pytest.fixture(scope="package")
def studio_site(make_site, model_env):
    site = make_site(AGENTS, model_env, **LIMITS)
    yield site
    site.close()


@pytest.fixture(scope="package")
def studio(studio_site):
    token = studio_site.create_token("staff", "chat", "users", "tools", "approve")
    return studio_site.agent("studio", token)


@pytest.fixture
def new_user(studio_site, studio):
    def make():
        user = {"X-Agent-User": uuid4().hex, "Authorization": studio.headers["Authorization"]}
        return studio_site.bare_agent("studio", **user)

    return make


@pytest.fixture(scope="package")
def logged(studio_site):
    """Reads a session's events of one type from the database, with nothing withheld."""

    def read(chat, kind):
        rows = f"Event.objects.filter(session_id={chat.id!r}, type={kind!r}).order_by('index')"
        script = f"from sessions.models import Event\nfor event in {rows}: print(event.data)"
        return [json.loads(line) for line in studio_site.run_python(script).splitlines()]

    return read
