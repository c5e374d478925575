"""The desk over Streamable HTTP, and an OAuth authorization server that can guard it."""

import base64
import hashlib
import json
import secrets
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.connections.legacy_mcp_server import Hangup, LegacyMcpServer


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        try:
            status, answer, headers = self.server.route(self, url.path, url.query or body)
        except Hangup:
            return
        content = b"" if answer is None else json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *arguments):
        pass


class Local(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        # Tests kill its clients.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class HttpMcpServer(Local):
    def __init__(self, key=None, issuer=None):
        super().__init__()
        self.url, self.key, self.issuer = f"{self.origin}/mcp", key, issuer
        self.desk, self.sessions, self.status_for_lost = LegacyMcpServer(), set(), 404
        self.down, self.answering = False, threading.Event()
        self.answering.set()

    def route(self, request, path, body):
        self.answering.wait(60)
        if self.down:
            return 503, None, {}
        if path == "/.well-known/oauth-protected-resource/mcp" and self.issuer:
            about = {"resource": self.url, "authorization_servers": [self.issuer.origin]}
            return 200, about | {"scopes_supported": ["tickets"]}, {}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.issuer and not self.issuer.admits(token, self.url):
            metadata = f"{self.origin}/.well-known/oauth-protected-resource/mcp"
            return 401, None, {"WWW-Authenticate": f'Bearer resource_metadata="{metadata}"'}
        if self.key and token != self.key:
            return 401, None, {}
        if request.command != "POST":
            return 405, None, {}
        message, session = json.loads(body), request.headers.get("Mcp-Session-Id")
        if message["method"] == "initialize":
            self.sessions.add(session := secrets.token_hex(8))
        elif session not in self.sessions:
            return self.status_for_lost if session else 400, None, {}
        if "id" not in message:
            return 202, None, {}
        return 200, self.desk.answer(message, f"You are {token}"), {"Mcp-Session-Id": session}


class Issuer(Local):
    """It checks the client, PKCE and the resource. A code or a refresh token works once."""

    def __init__(self):
        super().__init__()
        self.clients = {"known": {"client_secret": "the-clients-secret"}}
        self.codes, self.access, self.refresh = {}, {}, {}
        self.lifetime, self.declines, self.refresh_takes = 3600, False, 0
        self.grants, self.issued = [], []

    def admits(self, token, resource):
        audience, expires_at = self.access.get(token, (None, 0))
        return audience == resource and time.time() < expires_at

    def route(self, request, path, body):
        if path == "/.well-known/oauth-authorization-server":
            names = {"authorization": "authorize", "registration": "register"}
            names |= {"token": "token", "revocation": "revoke"}
            about = {f"{name}_endpoint": f"{self.origin}/{at}" for name, at in names.items()}
            about |= {"issuer": self.origin, "code_challenge_methods_supported": ["S256"]}
            return 200, about | {"response_types_supported": ["code"]}, {}
        if path == "/register":
            client = json.loads(body) | {"client_id": secrets.token_hex(8)}
            self.clients[client["client_id"]] = client | {"token_endpoint_auth_method": "none"}
            return 201, self.clients[client["client_id"]], {}
        fields = dict(parse_qsl(body))
        if path == "/authorize":
            return self.authorize(fields)
        if path == "/revoke":
            self.refresh.pop(fields["token"], None)
            return 200, {}, {}
        if basic := request.headers.get("Authorization"):
            pair = base64.b64decode(basic.removeprefix("Basic ")).decode().split(":")
            fields["client_id"], fields["client_secret"] = pair
        return self.token(fields) if path == "/token" else (404, None, {})

    def authorize(self, asked):
        client, back = self.clients[asked["client_id"]], asked["redirect_uri"]
        assert back in client.get("redirect_uris", [back])
        assert (asked["code_challenge_method"], asked["scope"]) == ("S256", "tickets")
        self.codes[code := secrets.token_hex(8)] = asked
        answer = {"error": "access_denied"} if self.declines else {"code": code}
        return 302, None, {"Location": f"{back}?{urlencode(answer | {'state': asked['state']})}"}

    def token(self, sent):
        self.grants.append(sent["grant_type"])
        if self.clients[sent["client_id"]].get("client_secret") != sent.get("client_secret"):
            return 401, {"error": "invalid_client"}, {}
        same = ["client_id", "resource"]
        if sent["grant_type"] == "authorization_code":
            asked = self.codes.pop(sent["code"], {})
            digest = hashlib.sha256(sent["code_verifier"].encode()).digest()
            sent["code_challenge"] = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            same += ["redirect_uri", "code_challenge"]
        else:
            asked = self.refresh.pop(sent["refresh_token"], {})
            time.sleep(self.refresh_takes)
        if any(asked.get(name) != sent[name] for name in same):
            return 400, {"error": "invalid_grant"}, {}
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.issued += [access, refresh]
        self.access[access] = asked["resource"], time.time() + self.lifetime
        self.refresh[refresh] = asked
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}
        return 200, tokens | {"expires_in": self.lifetime}, {}
