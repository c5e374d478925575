"""Serves Django's synchronous handler over ASGI, on the fixed pool.

Django's own ASGI handler starts a thread for each request and hops to it once per middleware,
which costs several times the work of a small view.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from io import BytesIO
from typing import IO, Any, cast

from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.http import FileResponse, HttpResponse, HttpResponseBase

from agentserve.config import get_config
from agentserve.web.errors import Refusal, as_refusal
from agentserve.web.pool import Steps, in_pool, in_pool_by_steps

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]

SPOOLED_BODY = "agentserve.spooled_body"
"""In the scope of a request whose body is large, and has arrived whole."""

_CHUNK = 2**18
# Reading a body takes several times its size.
_LARGE_BODIES_AT_ONCE = 2


class Later(HttpResponse):
    """A view's promise of an answer. It is awaited on the loop, so slow work holds no thread."""

    def __init__(self, answer: Callable[[], Awaitable[HttpResponse]]) -> None:
        super().__init__()
        self.answer = answer


class InSteps(HttpResponse):
    """The rest of a view's work, which holds no thread while it waits for a commit.

    Its answer gets the headers that the middleware has set on this.
    """

    def __init__(self, steps: Steps[HttpResponse]) -> None:
        super().__init__()
        self.steps = steps

    def finish(self) -> Steps[HttpResponse]:
        response = yield from vars(self).pop("steps")
        for name, value in self.items():
            response.setdefault(name, value)
        response.cookies.update(self.cookies)
        return cast(HttpResponse, response)


class Handover(HttpResponse):
    """A view's choice of the ASGI application that is to answer, such as a stream's consumer."""

    def __init__(self, application: Application) -> None:
        super().__init__()
        self.application = application


class Download(FileResponse):
    """A file that is sent piece by piece, holding neither memory nor a thread, and then closed."""

    def __init__(self, file: IO[bytes], filename: str, *, inline: bool = False) -> None:
        super().__init__(file, as_attachment=not inline, filename=filename)
        self["Cache-Control"] = "no-store"
        self.file = file


def body_too_large() -> Refusal:
    limit = get_config().max_body_bytes
    return Refusal("too_large", f"The body is larger than {limit:,} bytes. Send less.")


def make_request(scope: Scope, body: bytes = b"") -> ASGIRequest:
    """Build Django's request. A WebSocket's handshake counts as a GET."""
    try:
        return ASGIRequest({"method": "GET", **scope}, BytesIO(body))
    except ValueError as error:
        raise Refusal("invalid_request", f"The request cannot be read: {error}.") from None


class DjangoBridge(BaseHandler):
    def __init__(self) -> None:
        self.load_middleware()
        self._large_bodies = asyncio.Semaphore(_LARGE_BODIES_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = from_view = None
        try:
            async with self._large_bodies if SPOOLED_BODY in scope else nullcontext():
                if (body := await receive_body(receive)) is None:
                    return
                request = make_request(scope, body)
                response, content = await in_pool_by_steps(self._respond(request))
            from_view = response
            if isinstance(response, Later):
                response = await response.answer()
                content = response.content
        except Exception as error:
            response = as_refusal(error).response()
            content = response.content
        if isinstance(response, Handover):
            application, body = response.application, b""
            _free(request, from_view)
            request = None
            return await application(scope, receive, send)
        if isinstance(response, Download):
            await _send_download(send, response, head_only=scope["method"] == "HEAD")
        else:
            await send_response(send, response, content, head_only=scope["method"] == "HEAD")
        _free(request, from_view)

    def _respond(self, request: ASGIRequest) -> Steps[tuple[HttpResponseBase, bytes]]:
        response = self.get_response(request)
        if isinstance(response, InSteps):
            response = yield from response.finish()
        if isinstance(response, Download):
            return response, b""
        try:
            return response, b"".join(response)
        finally:
            if response.streaming:
                response.close()


def _free(request: ASGIRequest | None, response: HttpResponseBase | None) -> None:
    """Take what is large out of the reference cycles that Django's middleware and DRF's views make.

    The collector counts objects, not bytes, so it would leave a few large bodies for long.
    """
    if request is not None:
        request.close()
        for cached in ("_body", "_post"):
            vars(request).pop(cached, None)
    if response is not None:
        vars(response).clear()


async def send_response(
    send: Send, response: HttpResponseBase, content: bytes, head_only: bool = False
) -> None:
    if response.status_code not in (204, 304):
        response.setdefault("Content-Length", str(len(content)))
    await _send_head(send, response)
    content = b"" if head_only else content
    for start in range(0, len(content) or 1, _CHUNK):
        end = start + _CHUNK
        more = end < len(content)
        await send({"type": "http.response.body", "body": content[start:end], "more_body": more})


async def _send_download(send: Send, response: Download, head_only: bool) -> None:
    with response.file as file:
        await _send_head(send, response)
        while not head_only and (chunk := await in_pool(file.read, _CHUNK)):
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body", "body": b""})


async def _send_head(send: Send, response: HttpResponseBase) -> None:
    headers = [(name.encode(), value.encode("latin1")) for name, value in response.items()]
    headers += [(b"Set-Cookie", c.OutputString().encode()) for c in response.cookies.values()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})


async def receive_body(receive: Receive) -> bytes | None:
    """Return the whole body, or None if the client left."""
    chunks, remaining = [], get_config().max_body_bytes
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        remaining -= len(chunks[-1])
        if remaining < 0:
            raise body_too_large()
        if not message.get("more_body"):
            return b"".join(chunks)
    return None
