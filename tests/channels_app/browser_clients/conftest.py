"""One server and one Node process, for the real AI SDK and AG-UI packages."""

import json
import subprocess
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import pytest

from tests.requirements import NODE_MODULES
from tests.servers import ok

AGENTS = Path(__file__).parent / "agents"


class JsClient:
    """A chat or an agent in the Node process. Its methods are that package's own."""

    def __init__(self, process, **options):
        self.process, self.options, self.name = process, options, uuid4().hex
        self._order(open=options)

    def call(self, method, *args):
        return self._order(method=method, args=args, wait=True)

    def begin(self, method, *args):
        return self._order(method=method, args=args)

    def wait(self):
        return self._order(wait=True)

    def look(self):
        return self._order()

    def reloaded(self, **changes):
        """The same chat on a fresh page, which had stored its messages."""
        stored = {"messages": self.look()["messages"]}
        return type(self)(self.process, **self.options | stored | changes)

    def _order(self, **order):
        print(json.dumps({"name": self.name, **order}), file=self.process.stdin, flush=True)
        self.state = json.loads(self.process.stdout.readline())
        assert self.state["warnings"] == []
        return self.state


@pytest.fixture(scope="package")
def node():
    command = ["node", NODE_MODULES.parent / "chat_clients.mjs"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        yield process
        process.kill()


@pytest.fixture(scope="package")
def store(make_site):
    with closing(make_site(AGENTS)) as site:
        site.backend = site.agent("store", site.create_token("backend", "chat", "users"))
        site.staff = site.agent("store", site.create_token("staff", "chat", "approve"))
        yield site


@pytest.fixture
def customer(store):
    """An HTTP client with a new customer's own token."""
    return new_customer(store)


@pytest.fixture
def order():
    return uuid4().hex


def new_customer(site):
    return site.agent("store", ok(site.backend.post(f"/users/{uuid4().hex}/token"))["token"])


def options_for(http, route):
    headers = {"Authorization": http.headers["Authorization"]}
    return {"url": f"{http.base_url}{route}", "headers": headers, "id": f"chat/{uuid4().hex}"}


def decide_as_staff(site, order, decision="approve"):
    pending = ok(site.staff.get("/approvals"))["approvals"]
    [asked] = [each for each in pending if each["input"]["order"] == order]
    path = f"/session/{asked['sessionId']}/approvals/{asked['callId']}"
    ok(site.staff.post(path, json={"decision": decision}))


def told(model, role="tool"):
    """The texts of one role in the model's last request."""
    return [each["text"] for each in model.requests[-1].messages if each["role"] == role]


def session_count(http):
    return len(ok(http.get("/sessions"))["sessions"])
