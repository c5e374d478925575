"""Daphne with what it lacks: limits on a body and on a reader that stalls, and a gentle stop."""

import asyncio
import json
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from io import BytesIO
from typing import IO, Any
from urllib.parse import unquote
from weakref import WeakSet

from daphne.server import Server  # isort: skip  # It installs the reactor, so it comes first.

from daphne.http_protocol import HTTPFactory, WebRequest
from twisted.internet import reactor as _reactor

from agentserve.config import get_config
from agentserve.web.pooled_handler import SPOOLED_BODY, body_too_large
from agentserve.web.spooled_bodies import LARGE_BYTES, reading_spooled_bodies

reactor: Any = _reactor

_BUFFER_LIMIT = 2**20
_LINGER_SECONDS = 10
# A connection that is open and silent may have a request on its way.
_SILENCE_SECONDS = 0.3


class BoundedRequest(WebRequest):  # type: ignore[misc]
    """Refuses a body as soon as it is known to be too large, declared or chunked."""

    received = 0
    content: IO[bytes]
    spooled: IO[bytes] | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Twisted would parse every form body, on the event loop, for nobody.
        super().__init__(*args, **kwargs | {"parsePOSTFormSubmission": False})
        self.refused = False

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        if length and length > get_config().max_body_bytes:
            self.requestHeaders.removeHeader(b"expect")
            self._refuse()

    def handleContentChunk(self, data: bytes) -> None:
        self.received += len(data)
        if self.received > get_config().max_body_bytes:
            self._refuse()
        if not self.refused:
            super().handleContentChunk(data)

    def requestReceived(self, *args: bytes) -> None:
        if self.refused:
            return
        if self.received > LARGE_BYTES:
            self.spooled, self.content = self.content, BytesIO()
        super().requestReceived(*args)

    def send_chunk_now(self, body: bytes) -> bool:
        """Send a piece of a stream, unless others wait. Twisted would poll the socket first."""
        transport = self.channel and self.channel.transport
        is_open = transport and transport.connected and not transport.disconnecting
        if not (body and self.chunked and is_open) or self.finished or _unsent(transport):
            return False
        chunk = b"%x\r\n%b\r\n" % (len(body), body)
        sent = transport.writeSomeData(chunk)
        # After an error, Twisted's own write meets it again and closes the connection.
        transport.write(chunk[sent:] if isinstance(sent, int) else chunk)
        return True

    def _refuse(self) -> None:
        if self.refused:
            return
        self.refused = True
        body = json.dumps(body_too_large().envelope()).encode()
        transport = self.channel.transport
        # Twisted gives a request its path only once the body has come.
        path = unquote(self.channel._path.decode("latin1").partition("?")[0]).rstrip("/")
        origin = (self.getHeader(b"origin") or b"").decode("latin1")
        cors = b"".join(b"%s: %s\r\n" % h for h in self.channel.factory.server.cors(path, origin))
        transport.write(
            b"HTTP/1.1 413 Content Too Large\r\nContent-Type: application/json\r\n%s"
            b"Connection: close\r\nContent-Length: %d\r\n\r\n%s" % (cors, len(body), body)
        )
        # Closing now would reset the connection, and a client that is still sending would never
        # read the answer. So the rest is thrown away as it comes, for a short while.
        self.channel.dataReceived = lambda data: None
        transport.loseWriteConnection()
        reactor.callLater(_LINGER_SECONDS, transport.abortConnection)


class BoundedFactory(HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, addr: Any) -> Any:
        protocol = super().buildProtocol(addr)
        protocol.requestFactory = BoundedRequest
        self.server.channels.add(protocol._channel)
        return protocol

    def log(self, request: Any) -> None:
        """Twisted would format an access log line that daphne throws away."""


class BoundedServer(Server):  # type: ignore[misc]
    """Serves a socket that is already bound, or connections that it is given, while `main` runs.

    `cors` gives the headers for a path and an origin, for a refusal that skips the application.
    """

    def __init__(
        self,
        application: Any,
        listener: socket.socket | None,
        cors: Callable[[str, str], list[tuple[bytes, bytes]]],
    ) -> None:
        super().__init__(
            reading_spooled_bodies(application),
            endpoints=["adopted below"],
            signal_handlers=False,
            request_buffer_size=2**18,
            server_name="agentserve",
        )
        self.endpoints: list[str] = []
        self.listener, self.cors = listener, cors
        self.channels: WeakSet[Any] = WeakSet()
        self._adopted: WeakSet[Any] = WeakSet()
        self._draining_since: float | None = None
        self._pass_on: Callable[[int], bool] | None = None

    def serve_during(self, main: Callable[[], Awaitable[None]]) -> None:
        async def run_main() -> None:
            try:
                await main()
            finally:
                self.stop()

        tasks: list[asyncio.Task[None]] = []
        reactor.callLater(0, lambda: tasks.append(asyncio.ensure_future(run_main())))
        self.run()
        tasks[0].result()

    def listen(self) -> None:
        # Autobahn would reset a closing WebSocket within a second, and lose what was still unread.
        self.ws_factory.setProtocolOptions(
            closeHandshakeTimeout=get_config().stalled_reader_seconds
        )
        self._factory = BoundedFactory(self)
        if self.listener:
            self.listener.setblocking(False)
            socket_of = self.listener.fileno(), self.listener.family
            self._port = reactor.adoptStreamPort(*socket_of, self._factory)

    def adopt(self, connection: socket.socket) -> None:
        """Serve a copy of a connection that another process has accepted."""
        with suppress(OSError):  # The client has gone.
            socket_of = connection.fileno(), connection.family
            self._adopted.add(reactor.adoptStreamConnection(*socket_of, self._factory))

    def count_adopted(self) -> int:
        return sum(1 for transport in self._adopted if transport.connected)

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Any:
        if body := getattr(protocol, "spooled", None):
            scope[SPOOLED_BODY] = body
        return super().create_application(protocol, scope)

    def stop_accepting(self) -> None:
        if self.listener:
            self._port.doRead()
            self._port.stopListening()
            self.listener.close()
        self.start_draining()

    def start_draining(self, pass_on: Callable[[int], bool] | None = None) -> None:
        """`pass_on` gives an idle connection to another process, so that it need not be closed."""
        self._draining_since, self._pass_on = time.monotonic(), pass_on

    async def drain(self, seconds: float) -> None:
        """Wait for the requests in flight. Streams are not waited for: they resume by index."""
        deadline = time.monotonic() + seconds
        while self.release_idle() and time.monotonic() < deadline:  # noqa: ASYNC110 (Twisted announces nothing)
            await asyncio.sleep(0.01)

    def release_idle(self) -> int:
        """Let go of the connections that have no request. Return how many are still waited for."""
        return sum(map(self._is_busy, list(self.channels)))

    def _is_busy(self, channel: Any) -> bool:
        transport = channel.transport
        if not (transport and transport.connected):
            return False
        if channel.requests:
            return not _is_stream(channel.requests[0])
        if self._pass_on:
            is_idle = not (channel._buffer or _unsent(transport) or transport.disconnecting)
            if is_idle and self._pass_on(transport.fileno()):
                transport._shouldShutdown = False  # That would end it for the other process too.
                transport.loseConnection()
        elif time.monotonic() - (self._draining_since or 0) > _SILENCE_SECONDS:
            transport.loseConnection()
        return True

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        """Hold the sender back while the reader is behind. A stream resumes by index."""
        transport = protocol.transport
        if message.get("more_body") and protocol.send_chunk_now(message.get("body", b"")):
            return
        if transport and _unsent(transport) > _BUFFER_LIMIT:
            unsent, since = _unsent(transport), time.monotonic()
            while transport.connected and (left := _unsent(transport)) > _BUFFER_LIMIT:
                if left < unsent:
                    unsent, since = left, time.monotonic()
                elif time.monotonic() - since > get_config().stalled_reader_seconds:
                    transport.abortConnection()
                    return
                await asyncio.sleep(0.02)
        if self._draining_since and message["type"] == "http.response.start" and protocol.channel:
            # The client's next request then takes a new connection, and cannot be cut off on this.
            protocol.channel.persistent = False
            protocol.setHeader(b"Connection", b"close")
        await super().handle_reply(protocol, message)

    def kill_all_applications(self) -> None:
        for details in self.connections.values():
            if application := details.get("application_instance"):
                application.cancel()


def _is_stream(request: Any) -> bool:
    is_websocket = request.transport is None
    return is_websocket or (
        request.startedWriting and not request.responseHeaders.hasHeader(b"content-length")
    )


def _unsent(transport: Any) -> int:
    return int(len(transport.dataBuffer) - transport.offset + transport._tempDataLen)
