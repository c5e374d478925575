import asyncio
from datetime import UTC, datetime
from unittest.mock import AsyncMock

import httpx
import pytest

from agentserve import Context, SessionInfo
from agentserve.harness.calls.threads import call_author
from agentserve.sdk.context_parts.secrets import Secrets


def test_a_bare_context_serves_a_unit_test():
    ctx = Context()
    ctx.sync.progress("heard by nobody")
    assert ctx.workspace.is_dir()
    assert ctx.now().tzinfo is UTC


def test_the_workspace_is_made_on_first_use(tmp_path):
    ctx = Context(workspace=tmp_path / "a" / "b")
    assert not (tmp_path / "a").exists()
    assert ctx.workspace.is_dir()


def test_now_is_the_sessions_as_of():
    then = datetime(2020, 1, 1, tzinfo=UTC)
    assert Context(session=SessionInfo(as_of=then)).now() == then


def test_a_missing_secret_says_which_and_the_cure():
    secrets = Context(secrets=Secrets(["A", "B"], {"A": "hunter2", "C": "other"})).secrets
    assert dict(secrets) == {"A": "hunter2"}
    assert (secrets.get("B", "default"), "C" in secrets) == ("default", False)
    assert "hunter2" not in repr(secrets)
    with pytest.raises(KeyError, match=r"B is not set.*\.env"):
        secrets["B"]
    with pytest.raises(KeyError, match=r"C is not declared.*agent\.py"):
        secrets.get("C")


def test_a_plain_def_reaches_the_loop_through_sync():
    async def main():
        heard = []

        async def on_progress(text):
            heard.append((text, asyncio.get_running_loop()))

        def plain(ctx):
            ctx.sync.progress("half")
            return ctx.sync.http.post("http://127.0.0.1/echo", content="hi").text

        echo = httpx.MockTransport(lambda r: httpx.Response(200, text=r.method + r.read().decode()))
        async with httpx.AsyncClient(transport=echo) as client:
            ctx = Context(http=lambda: client, on_progress=on_progress)
            assert await call_author(plain, ctx) == "POSThi"
        assert heard == [("half", asyncio.get_running_loop())]
        with pytest.raises(RuntimeError, match="plain def"):
            ctx.sync.progress("would deadlock")

    asyncio.run(main())


def test_a_unit_test_passes_plain_values(tmp_path):
    heard = []
    client = httpx.AsyncClient(transport=httpx.MockTransport(lambda r: httpx.Response(200, json=1)))
    ctx = Context(http=client, workspace=str(tmp_path), on_progress=heard.append)
    ctx.sync.progress("half")
    assert (ctx.http, ctx.workspace, heard) == (client, tmp_path, ["half"])
    assert ctx.sync.http.get("http://shop.test/").json() == 1
    assert Context(http=(mock := AsyncMock())).http is mock
    with httpx.Client() as blocking, pytest.raises(TypeError, match="AsyncClient"):
        Context(http=blocking).sync.http.get("http://shop.test/")


def test_a_real_client_serves_one_blocking_call_after_another(scripted):
    ctx = Context(http=httpx.AsyncClient(base_url=scripted.url, trust_env=False))
    first, second = (ctx.sync.http.get("/") for _ in range(2))
    assert first.status_code == second.status_code
    ctx._wait(ctx.http.aclose)
    scripted.reset()
