"""Keeps large bodies on the disk, where daphne has put them, until a view is free to take them."""

from collections.abc import Awaitable, Callable, Mapping
from typing import IO, Any

from agentserve.web.pooled_handler import SPOOLED_BODY, Receive, Scope, Send

Application = Callable[[Scope, Receive, Send], Awaitable[None]]

LARGE_BYTES = 2**20
_CHUNK = 2**18


def reading_spooled_bodies(application: Application) -> Application:
    """Daphne itself would read each body into memory the moment that it has arrived."""

    def serve(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if SPOOLED_BODY not in scope:
            return application(scope, receive, send)
        return _serve(application, scope, receive, send)

    return serve


async def _serve(application: Application, scope: Scope, receive: Receive, send: Send) -> None:
    body: IO[bytes] = scope[SPOOLED_BODY]

    async def receive_from_disk() -> Mapping[str, Any]:
        if body.closed:
            return await receive()
        if not (chunk := body.read(_CHUNK)):
            body.close()
            return await receive()  # This is the empty body that daphne was given instead.
        return {"type": "http.request", "body": chunk, "more_body": True}

    with body:
        body.seek(0)
        await application(scope, receive_from_disk, send)
