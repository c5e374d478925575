"""A shop's REST API on loopback, with its OpenAPI document at `/openapi.json`."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def parameter(name, place="query", schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def body(schema, kind="application/json", **more):
    return {"required": True, "content": {kind: {"schema": schema, **more}}}


def document(paths, **more):
    return {"openapi": "3.0.3", "info": {"title": "Shop", "version": "1"}, "paths": paths, **more}


DOCUMENT = document(
    {
        "/orders": {
            "get": {
                "operationId": "listOrders",
                "summary": "List a customer's orders",
                "parameters": [parameter("customer_id"), parameter("status")],
            }
        },
        "/orders/{id}": {
            "get": {
                "operationId": "getOrder",
                "summary": "Look an order up",
                "parameters": [parameter("id", "path"), parameter("X-Note", "header")],
            },
            "put": {"operationId": "replaceOrder"},
        },
        "/orders/{id}/refund": {
            "post": {
                "operationId": "refundOrder",
                "summary": "Refund an order",
                "requestBody": body({"$ref": "#/components/schemas/Refund"}),
            }
        },
        "/odd": {"post": {"operationId": "odd", "requestBody": body({"$ref": "other.json#/A"})}},
    },
    servers=[{"url": "/api"}],
    components={"schemas": {"Refund": record("cents", cents=WHOLE, customer_id=TEXT)}},
)


@dataclass
class Received:
    method: str
    target: str
    headers: Message
    content: bytes

    @property
    def query(self):
        return parse_qsl(urlsplit(self.target).query)

    @property
    def json(self):
        return json.loads(self.content)


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/openapi.json" and not self.server.answers:
            answer = 200, {}, self.server.document
        else:
            self.server.requests.append(Received(self.command, self.path, self.headers, content))
            usual = 200, {}, {"status": "shipped" if self.command == "GET" else "done"}
            answer = self.server.answers.pop(0) if self.server.answers else usual
        if answer == "hang":
            self.rfile.read(1)
        if isinstance(answer, str):
            return
        status, headers, sent = answer
        if not isinstance(sent, bytes):
            headers, sent = (
                {"Content-Type": "application/json"} | headers,
                json.dumps(sent).encode(),
            )
        self.send_response(status)
        for name, value in ({"Content-Length": len(sent)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(sent)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *arguments):
        pass


@contextmanager
def shop_api():
    """`requests` has what it got. `answers` go first: (status, headers, body), drop or hang."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.answers, server.document = [], [], DOCUMENT
        server.host = f"127.0.0.1:{server.server_address[1]}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
