import secrets
from pathlib import Path

import openai
import pytest


@pytest.fixture(scope="package")
def desk(make_site):
    site = make_site(Path(__file__).parent / "agents")
    yield site
    site.close()


@pytest.fixture(scope="package")
def tokens(desk):
    scopes = {"chat": ["chat"], "other": ["chat"], "backend": ["chat", "users", "approve"]}
    return {name: desk.create_token(name, *each) for name, each in scopes.items()}


@pytest.fixture(scope="package")
def connect(desk, tokens):
    """Makes the real client, at the server's root or at an agent's address."""
    with openai.DefaultHttpxClient(trust_env=False) as http:

        def make(token="backend", path="", headers=None):
            key, url = tokens.get(token, token), f"{desk.url}{path}/v1"
            return openai.OpenAI(
                base_url=url, api_key=key, default_headers=headers, http_client=http
            )

        yield make


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def order():
    """Unique, for the ledger and as a chat's or a user's id."""
    return secrets.token_hex(6)
