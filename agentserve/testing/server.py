"""The scripted model's HTTP server: a thread for each connection, on loopback."""

import json
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from agentserve.testing.requests import Format, ModelRequest
from agentserve.testing.steps import Fail, ScriptedReply, Step
from agentserve.testing.streams import error_body, frames

_FORMATS: dict[str, Format] = {
    "/v1/chat/completions": "chat",
    "/v1/responses": "responses",
    "/v1/messages": "anthropic",
}
_POLL_SECONDS = 0.01


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self, answer: Callable[[ModelRequest], Step], refuse: Callable[[str], Fail]
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.refuse = refuse
        self.connections: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=[_POLL_SECONDS], daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):  # Tests stop turns and kill servers.
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: `ScriptedModel.requests` is the log."""

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        content = self.rfile.read(length)
        if len(content) < length:
            raise ConnectionResetError
        format = _FORMATS.get(self.path.partition("?")[0])
        if format is None:
            return self._fail("chat", self.server.refuse(f"no model is served at {self.path}"))
        try:
            body = json.loads(content)
        except ValueError as error:
            return self._fail(format, self.server.refuse(f"the body is not JSON: {error}"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = ModelRequest(format, body, headers, self.client_address[1])
        step = self.server.answer(request)
        if isinstance(step, Fail):
            return self._fail(format, step)
        try:
            self._stream(request, step)
        except OSError:
            request.abandoned.set()
            raise

    def _fail(self, format: Format, step: Fail) -> None:
        content = json.dumps(error_body(format, step)).encode()
        self.send_response(step.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if step.retry_after is not None:
            self.send_header("Retry-After", str(step.retry_after))
        self.end_headers()
        self.wfile.write(content)

    def _stream(self, request: ModelRequest, step: ScriptedReply) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        hold = step.hold
        for frame in frames(request, step):
            if frame is not None:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(frame), frame))
                continue
            while hold is not None and not hold.wait(_POLL_SECONDS):
                self._check_client()
            hold = None
            if step.delay:
                time.sleep(step.delay)
        if step.breaks == "cut":
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _check_client(self) -> None:
        self.connection.setblocking(False)
        try:
            with suppress(BlockingIOError):
                if not self.connection.recv(1, socket.MSG_PEEK):
                    raise ConnectionResetError
        finally:
            self.connection.setblocking(True)
