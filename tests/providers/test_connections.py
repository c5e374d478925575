"""Proxies, certificates and logins on the way to a model."""

import asyncio
import base64

import pytest

from agentserve.providers.client import ModelClient
from agentserve.providers.streaming import http_client
from agentserve.providers.types import ModelError
from agentserve.sdk.agent import Model
from tests.providers.certificates import self_signed
from tests.providers.test_reading import END, HEAD, REQUEST, chunk


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def as_if_remote(monkeypatch):
    monkeypatch.setattr(http_client, "_LOOPBACK", ())


def ask(url, monkeypatch, env=None, tls=None, answer=None):
    """Return the head of the request that a server got. `{port}` in the settings is its port."""
    heads = []

    async def accept(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(answer or HEAD + chunk("stop", content="Hi") + END)
        await reader.read()
        writer.close()

    async def run():
        client = ModelClient()
        async with await asyncio.start_server(accept, "127.0.0.1", ssl=tls) as server:
            port = server.sockets[0].getsockname()[1]
            for name, value in (env or {}).items():
                monkeypatch.setenv(name, value.format(port=port))
            model = Model("chat:m", base_url=url.format(port=port))
            try:
                once = {"AGENTSERVE_MODEL_RETRIES": "0"}
                assert (await client.complete(model, REQUEST, once, lambda _: None)).text == "Hi"
            finally:
                await client.aclose()

    asyncio.run(run())
    return heads[0]


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}\r\n"


@pytest.mark.parametrize("name", ["HTTP_PROXY", "all_proxy"])
@pytest.mark.usefixtures("as_if_remote")
def test_a_proxy_in_the_environment_is_used_with_its_login(monkeypatch, name):
    head = ask("http://127.0.0.1:{port}/v1", monkeypatch, {name: "me:secret@127.0.0.1:{port}"})
    assert head.startswith("POST http://127.0.0.1:")
    assert f"Proxy-Authorization: {basic('me:secret')}" in head


def test_a_proxy_is_not_asked_for_loopback(monkeypatch):
    head = ask("http://127.0.0.1:{port}/v1", monkeypatch, {"HTTP_PROXY": "127.0.0.1:{port}"})
    assert head.startswith("POST /v1/chat/completions")


@pytest.mark.usefixtures("as_if_remote")
def test_a_host_in_no_proxy_is_called_directly(monkeypatch):
    env = {"HTTP_PROXY": "127.0.0.1:{port}", "NO_PROXY": "other.test, 127.0.0.1"}
    assert ask("http://127.0.0.1:{port}/v1", monkeypatch, env).startswith("POST /v1/")


@pytest.mark.usefixtures("as_if_remote")
def test_a_proxy_that_refuses_a_tunnel_does_not_show_its_password(monkeypatch):
    env = {"HTTPS_PROXY": "http://me:secret@127.0.0.1:{port}"}
    refusal = b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n"
    with pytest.raises(ModelError, match=r"failed: The proxy answered with HTTP 407\.$"):
        ask("https://127.0.0.1:{port}/v1", monkeypatch, env, answer=refusal)


def test_a_login_in_the_url_is_sent_as_a_header(monkeypatch):
    head = ask("http://me:p%40ss@127.0.0.1:{port}/v1", monkeypatch)
    assert f"authorization: {basic('me:p@ss')}" in head


def test_a_certificate_must_be_trusted(monkeypatch, tmp_path):
    tls = self_signed(file := tmp_path / "model.pem")
    with pytest.raises(ModelError, match="certificate verify failed"):
        ask("https://127.0.0.1:{port}", monkeypatch, tls=tls)
    assert ask("https://127.0.0.1:{port}", monkeypatch, {"SSL_CERT_FILE": str(file)}, tls)
