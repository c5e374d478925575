"""One server for all tests of end users. Each test takes ids of its own, from `new_id`."""

import asyncio
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

import jwt
import pytest

from agentserve.sdk.principals import end_user
from tests.end_users.issuer import running_issuer
from tests.servers import ok
from tests.sessions.scripted_agents import running_scripts

AGENTS = Path(__file__).parent / "agents"
SIGNING_KEY = "the-shop-signs-its-tokens-with-this-key"


def new_id():
    return f"u{uuid4().hex[:12]}"


def on_a_loop(coroutine):
    """After a browser test the main thread has a running loop, so `asyncio.run` needs another."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def signed(user_id, key=SIGNING_KEY, algorithm="HS256", headers=None, **claims):
    """A JWT as the shop's own backend makes it. A claim that is None is left out."""
    claims = {"sub": user_id, "aud": "shop", "exp": int(time.time()) + 3600} | claims
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm, headers)


@pytest.fixture(scope="package")
def scripts():
    with running_scripts() as scripts:
        yield scripts


@pytest.fixture(scope="package")
def issuer():
    with running_issuer() as issuer:
        issuer.add_key("first", "RS256")
        yield issuer


@pytest.fixture(scope="package")
def users_site(make_site, scripts, issuer, tmp_path_factory):
    agents = shutil.copytree(AGENTS, tmp_path_factory.mktemp("end_users") / "agents")
    for toml in (agents / slug / "agent/agent.toml" for slug in ("portal", "desk")):
        toml.write_text(toml.read_text().replace("https://issuer.example", issuer.url))
    env = scripts.model.env | {"SHOP_SIGNING_KEY": SIGNING_KEY, "PORTAL_KEY": "too short"}
    site = make_site(agents, env, trusted_proxies="127.0.0.1,10.0.0.0/8")
    yield site
    site.close()


@pytest.fixture(scope="package")
def backend_token(users_site):
    return users_site.create_token("backend", "chat", "users")


@pytest.fixture(scope="package")
def backend(users_site, backend_token):
    """The shop's backend, acting for nobody."""
    return users_site.agent("shop", backend_token)


@pytest.fixture(scope="package")
def operator(users_site):
    """A local program, which may approve."""
    return users_site.agent("shop")


@pytest.fixture(scope="package")
def as_user(users_site, backend_token):
    """Makes a client with which the backend acts for a user."""

    def client(user_id, slug="shop"):
        return users_site.agent(slug, backend_token, **{"X-Agent-User": quote(user_id)})

    return client


@pytest.fixture(scope="package")
def logged(users_site):
    """Reads the data of a session's events of one type from the database, with nothing withheld."""

    def read(session_id, kind):
        rows = f"Event.objects.filter(session_id={session_id!r}, type={kind!r}).order_by('index')"
        script = f"from sessions.models import Event\nfor event in {rows}: print(event.data)"
        return [json.loads(line) for line in users_site.run_python(script).split("\n") if line]

    return read


@pytest.fixture(scope="package")
def new_visitor(users_site):
    """Makes a visitor's `token` and `userId`. Each has an address of its own, and so no limit."""

    def make(slug="shop"):
        address = {"X-Forwarded-For": f"2001:db8:{uuid4().hex[:4]}:{uuid4().hex[:4]}::1"}
        return ok(users_site.bare_agent(slug, **address).post("/visitors"))

    return make


@pytest.fixture(scope="package")
def block(users_site):
    def set_blocked(user_id, slug="shop", blocked=True):
        row = f"agent={slug!r}, principal={end_user(user_id)!r}, defaults={{'blocked': {blocked}}}"
        users_site.run_python(
            f"from agentserve.access.models import EndUser\nEndUser.objects.update_or_create({row})"
        )

    return set_blocked
