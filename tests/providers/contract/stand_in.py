"""Stands in for one vendor's service over HTTP, and answers with the scripted model's steps."""

import json
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

from agentserve.hosted_providers import BY_PREFIX
from agentserve.testing.rules import RequestRefused
from agentserve.testing.steps import Fail
from tests.providers.contract import converse_streams, gemini_streams, native_streams
from tests.providers.contract.vendors import KEY

GOOGLE_TOKEN = "a-token-from-google"
AZURE_TOKEN = "a-token-from-azure"
AWS_KEY_ID = "MADEUPKEYID"


class Received(NamedTuple):
    path: str
    headers: dict
    body: dict


class StandIn(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def become(self, vendor):
        self.vendor, self.steps, self.requests, self.refusals = vendor, [], [], []
        self.pages, self.redirect = {}, None
        key = GOOGLE_TOKEN if vendor.prefix == "vertex" else KEY
        self.credential = f"Bearer {key}" if vendor.key_header == "authorization" else key
        formats = {"converse": converse_streams, "gemini": gemini_streams}
        self.format = formats.get(vendor.format, native_streams)
        return self

    @property
    def env(self):
        provider = BY_PREFIX[self.vendor.prefix]
        key = {} if self.vendor.prefix == "vertex" else {provider.key_name: KEY}
        return key | {
            provider.url_name: self.url + self.vendor.base,
            "AWS_REGION": "eu-west-1",
            "GOOGLE_CLOUD_LOCATION": "europe-west4",
        }

    def add(self, *steps):
        self.steps += steps

    def admits(self, request):
        given = request.headers.get("authorization", "")
        also = {
            "anthropic": given == f"Bearer {KEY}",
            "azure": given == f"Bearer {AZURE_TOKEN}",
            "bedrock": given.startswith(f"AWS4-HMAC-SHA256 Credential={AWS_KEY_ID}/"),
            "vertex": request.headers.get("x-goog-api-key") == KEY,
        }
        usual = request.headers.get(self.vendor.key_header) == self.credential
        return usual or also.get(self.vendor.prefix)

    def answer(self, request):
        self.requests.append(request)
        if not self.admits(request):
            return Fail(401, "The credentials are not valid.")
        try:
            if request.path != self.vendor.path or not self.steps:
                raise RequestRefused(f"Nothing was expected at {request.path}")
            self.format.check(self.vendor, request.body)
        except RequestRefused as refusal:
            self.refusals.append(str(refusal))
            return Fail(400, str(refusal))
        return self.steps.pop(0)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        server = self.server
        server.requests.append(request := self._received({}))
        if not server.admits(request):
            return self._fail(Fail(401, "The credentials are not valid."))
        self._json(200, {}, server.pages[self.path])

    def do_POST(self):
        server, content = self.server, self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/token":
            return self._json(200, {}, {"access_token": GOOGLE_TOKEN, "expires_in": 3600})
        if server.redirect:
            return self._json(307, {"Location": server.redirect + self.path}, {})
        step = server.answer(request := self._received(json.loads(content)))
        if isinstance(step, Fail):
            return self._fail(step)
        binary = server.format is converse_streams
        kind = "application/vnd.amazon.eventstream" if binary else "text/event-stream"
        self._start(200, {"Content-Type": kind, "Transfer-Encoding": "chunked"})
        frames = [*filter(None, server.format.stream(server.vendor, request.body, step))]
        for frame in frames:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(frame), frame))
            if step.hold and step.chunks[0].encode() in frame:
                step.hold.wait()
        if step.breaks == "cut":
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _received(self, body):
        return Received(self.path, {k.lower(): v for k, v in self.headers.items()}, body)

    def _fail(self, step):
        headers, body = self.server.format.error(self.server.vendor, step)
        if step.retry_after is not None:
            headers["Retry-After"] = step.retry_after
        at_google = self.server.format is gemini_streams
        self._json(body["error"]["code"] if at_google else step.status, headers, body)

    def _json(self, status, headers, body):
        content = json.dumps(body).encode()
        usual = {"Content-Type": "application/json", "Content-Length": len(content)}
        self._start(status, usual | headers)
        self.wfile.write(content)

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
