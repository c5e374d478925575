"""A real server process for tests, and a client that drives it as a user's program would."""

import io
import json
import os
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import httpx

from agentserve.access import local_token
from agentserve.server_handle import start_with
from tests.preloading.launchers import COMMAND, SERVERS
from tests.server_database import call_on_database

AGENTS = Path(__file__).parent / "agents"


def eventually(condition, seconds=60):
    """Return the first true value of `condition()`.

    The pauses grow, because a condition is often a request, which takes CPU from what it awaits.
    """
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
        pause = min(pause * 1.3, 0.25)
    return value


def types(events):
    """The events' types, without the deltas, whose number depends on timing."""
    return [e["type"] for e in events if not e["type"].endswith(".appended")]


def data(events, kind):
    return [event["data"] for event in events if event["type"] == kind]


def error_of(response):
    """The status and code of an error envelope."""
    body = response.json()
    assert body["ok"] is False and body["error"]["message"]
    return response.status_code, body["error"]["code"]


class ServerProcess:
    """A server on a state root of its own. It can be killed and started again on the same port.

    The flag `fresh` asks for a new interpreter and not a fork. A test of the server's memory needs
    that, and so does one that looks for its variables in /proc.
    """

    def __init__(self, path, folder, env, flags, state_root=None):
        self.path, self.folder, self.flags = path, folder, flags
        self.state_root = state_root or folder / "state"
        # The shop's tools keep their ledger and wait for their gates there.
        self.env = {"SHOP_DIR": str(folder), "AGENTSERVE_MODEL": "chat:scripted"} | env
        self.clients = []
        self.start()

    def start(self, **flags):
        self.flags |= flags
        settings = {"state_root": self.state_root, **self.flags}
        popen = subprocess.Popen if settings.pop("fresh", False) else SERVERS.popen
        self.server = start_with(popen, Path(self.path), self.env, settings)
        self.url = self.server.url
        self.flags["port"] = int(self.url.rpartition(":")[2])

    def kill(self):
        os.kill(self.server.pid, signal.SIGKILL)
        self.server.close()

    def stop(self):
        self.server.close()

    def close(self):
        for client in self.clients:
            client.close()
        self.kill() if self.server.process.poll() is None else self.stop()

    @property
    def local_token(self):
        return local_token.read(self.state_root)

    def admit(self, page):
        """Sign a browser's page in with the local token, and return the page."""
        with Agent(base_url=self.url) as http:
            http.get("/admin/login/")
            [csrf] = http.cookies.values()
            form = {"token": self.local_token, "csrfmiddlewaretoken": csrf}
            cookies = http.post("/playground/sign-in", data=form).cookies
        [name] = [name for name in cookies if name.endswith("_token")]
        page.context.add_cookies([{"name": name, "value": cookies[name], "url": self.url}])
        return page

    def agent(self, slug="shop", token=None, **headers):
        """A client with this token. With none it is a local program, which has the local token."""
        if token := token or ("Authorization" not in headers and self.local_token):
            headers["Authorization"] = f"Bearer {token}"
        return self.bare_agent(slug, **headers)

    def bare_agent(self, slug="shop", **headers):
        """A client with no credential, which is refused once the server has had one."""
        self.clients.append(
            Agent(base_url=f"{self.url}/{slug}/v1".replace("//v1", "/v1"), headers=headers)
        )
        return self.clients[-1]

    def manage(self, *arguments):
        """Run one of Django's commands on this server's data, and return its output."""
        command = [*COMMAND, "manage", "--state-root", str(self.state_root), *arguments]
        env = {k: v for k, v in (os.environ | self.env).items() if v is not None}
        done = SERVERS.run(command, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def run_python(self, source):
        """Run a script on this server's database, in this process, and return what it prints.

        It saves the start of `manage shell`, but it has none of the server's settings or keys.
        """
        output = io.StringIO()
        self._on_database(partial(exec, source, {"print": partial(print, file=output)}))
        return output.getvalue().strip()

    def create_token(self, name, *scopes, agent=""):
        # It needs Django, which some programs that import this module never set up.
        from agentserve.access.tokens import create_token

        return self._on_database(partial(create_token, name, scopes or ["chat"], agent))[1]

    def _on_database(self, function):
        return call_on_database(self.env.get("DATABASE_URL"), self.state_root, function)

    def ledger(self, about=None):
        """What the shop's tools really did: dicts of `tool`, `callId` and `about`."""
        path = self.folder / "ledger"
        entries = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        return [entry for entry in entries if about in (None, entry["about"])]

    def open_gate(self, name):
        (self.folder / f"gate-{name}").touch()


class Agent(httpx.Client):
    def __init__(self, **options):
        # No connection is kept, because tests kill the server under it.
        limits = httpx.Limits(max_keepalive_connections=0)
        super().__init__(timeout=30, trust_env=False, verify=False, limits=limits, **options)

    def start(self, message, **fields):
        return Chat(self, ok(self.post("/session", json={"message": message, **fields})))

    def call(self, tool, input=None, **fields):
        return self.post(f"/tools/{tool}", json={"input": input or {}, **fields})


class Chat:
    def __init__(self, agent, accepted):
        self.agent, self.accepted = agent, accepted
        self.id, self.token = accepted["sessionId"], accepted["continuationToken"]
        self.path = f"/session/{self.id}"

    def get(self, route="", **params):
        return ok(self.agent.get(self.path + route, params=params))

    def post(self, route="", **body):
        return self.agent.post(self.path + route, json=body)

    def send(self, message, **fields):
        accepted = ok(self.post(continuationToken=self.token, message=message, **fields))
        self.token = accepted["continuationToken"]
        return self

    def events(self):
        return self.get("/events", format="json")["events"]

    def settle(self, start=0):
        """Follow the stream until the session waits, and return its events."""
        params = {"until": "idle", "startIndex": start}
        response = self.agent.get(f"{self.path}/stream", params=params)
        assert response.status_code == 200, response.text
        return [json.loads(line) for line in response.content.split(b"\n") if line]

    def wait_for(self, kind, count=1):
        """Return the data of the `count`th event of a type."""
        return eventually(lambda: data(self.events(), kind)[count - 1 :])[0]

    def decide(self, call_id, decision, **fields):
        return self.post(f"/approvals/{call_id}", decision=decision, **fields)

    def fork(self, at_index, **fields):
        return Chat(self.agent, ok(self.post("/fork", atIndex=at_index, **fields)))


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()
