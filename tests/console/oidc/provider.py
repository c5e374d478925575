"""An OpenID Connect provider on loopback: discovery, the code flow with PKCE, and a profile."""

import hashlib
import json
import secrets
import threading
import time
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

CLIENT_ID, CLIENT_SECRET = "console", "quince-lantern-harbour"
_KEY = ec.generate_private_key(ec.SECP256R1())


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, address = self.server, urlsplit(self.path)
        if provider.is_down:
            return self.answer(503, {})
        match address.path:
            case "/.well-known/openid-configuration":
                routes = ("authorization", "token", "userinfo")
                endpoints = {f"{name}_endpoint": f"{provider.url}/{name}" for name in routes}
                keys = f"{provider.url}/keys"
                self.answer(200, {"issuer": provider.url, "jwks_uri": keys, **endpoints})
            case "/keys":
                key = jwt.algorithms.ECAlgorithm.to_jwk(_KEY.public_key(), as_dict=True)
                self.answer(200, {"keys": [key | {"kid": "one", "alg": "ES256"}]})
            case "/authorization":
                self.authorize(dict(parse_qsl(address.query)))
            case "/userinfo" if self.headers["Authorization"] == f"Bearer {provider.access_token}":
                self.answer(200, provider.profile)
            case _:
                self.answer(401, {})

    def authorize(self, asked):
        wanted = {"client_id": CLIENT_ID, "response_type": "code", "code_challenge_method": "S256"}
        is_ours = asked["redirect_uri"] == self.server.redirect_uri
        if not (is_ours and asked.items() >= wanted.items() and "openid" in asked["scope"].split()):
            return self.answer(400, {"error": "invalid_request"})
        self.server.codes[code := secrets.token_hex()] = asked
        outcome = {"code": code} if self.server.profile else {"error": "access_denied"}
        query = urlencode(outcome | {"state": asked["state"]})
        self.answer(302, {}, Location=f"{asked['redirect_uri']}?{query}")

    def do_POST(self):
        provider = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked = provider.codes.pop(form["code"], {})
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        given = (form["client_secret"], form["redirect_uri"], urlsafe_b64encode(digest).decode())
        if given != (CLIENT_SECRET, provider.redirect_uri, f"{asked.get('code_challenge')}="):
            return self.answer(400, {"error": "invalid_grant"})
        now, provider.access_token = int(time.time()), secrets.token_hex()
        claims = {"iss": provider.url, "aud": CLIENT_ID, "iat": now, "exp": now + 300}
        claims |= {"sub": provider.profile["sub"]} | provider.token_claims
        id_token = jwt.encode(claims, _KEY, "ES256", {"kid": "one"})
        tokens = {"access_token": provider.access_token, "id_token": id_token}
        self.answer(200, tokens | {"token_type": "Bearer"})

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def running_provider():
    """Whoever comes is the person in `profile`. With none, they decline to sign in."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as provider:
        provider.url = f"http://127.0.0.1:{provider.server_address[1]}"
        provider.codes, provider.profile, provider.token_claims = {}, None, {}
        provider.is_down, provider.access_token, provider.redirect_uri = False, None, None
        threading.Thread(target=provider.serve_forever, args=[0.02], daemon=True).start()
        yield provider
        provider.shutdown()
