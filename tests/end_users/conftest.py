"""One server for all tests of end users. Each test takes ids of its own, from `new_id`."""

import json
import time
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

import jwt
import pytest

from tests.sessions.scripted_agents import running_scripts

AGENTS = Path(__file__).parent / "agents"
SIGNING_KEY = "the-shop-signs-its-tokens-with-this-key"


def new_id():
    return f"u{uuid4().hex[:12]}"


def signed(user_id, key=SIGNING_KEY, algorithm="HS256", headers=None, **claims):
    """A JWT as the shop's own backend makes it. A claim that is None is left out."""
    claims = {"sub": user_id, "aud": "shop", "exp": int(time.time()) + 3600} | claims
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm, headers)


@pytest.fixture(scope="package")
def scripts():
    with running_scripts() as scripts:
        yield scripts


@pytest.fixture(scope="package")
def users_site(make_site, scripts):
    site = make_site(AGENTS, scripts.model.env | {"SHOP_SIGNING_KEY": SIGNING_KEY})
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
