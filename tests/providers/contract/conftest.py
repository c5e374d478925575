import asyncio
import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from agentserve.providers import client as client_module
from agentserve.providers.client import ModelClient
from agentserve.providers.clouds import credentials
from tests.providers.contract.stand_in import StandIn
from tests.providers.contract.vendors import VENDORS
from tests.providers.conversation import Conversation


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """The stand-in, which is also where a made-up Google service account gets its tokens."""
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with StandIn() as stand_in, pytest.MonkeyPatch.context() as patch:
        account = {
            "type": "service_account",
            "project_id": "shop",
            "client_email": "agent@shop.example",
            "private_key": key.decode(),
            "token_uri": f"{stand_in.url}/token",
        }
        file = tmp_path_factory.mktemp("google") / "account.json"
        file.write_text(json.dumps(account))
        patch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
        yield stand_in
        stand_in.shutdown()
    credentials.google_default.cache_clear()


@pytest.fixture(scope="package")
def running_client():
    with asyncio.Runner() as runner:
        client = ModelClient()
        yield runner, client
        runner.run(client.aclose())


@pytest.fixture(params=VENDORS)
def host(request, server, monkeypatch):
    """The stand-in, as each vendor in turn."""
    monkeypatch.setattr(client_module, "_FIRST_WAIT", 0.001)
    yield server.become(VENDORS[request.param])
    assert (server.refusals, server.steps) == ([], [])


@pytest.fixture
def conversation(running_client, host):
    return Conversation(*running_client, host.vendor.model, host.env)
