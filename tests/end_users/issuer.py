"""An OpenID Connect provider on loopback, whose keys a test can change."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        issuer.paths.append(self.path)
        issuer.answering.wait(60)
        answer = {"keys": issuer.published} if self.path == "/keys" else issuer.discovery
        body = json.dumps(answer).encode()
        self.send_response(issuer.status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.discovery = {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        self.paths, self.published, self.private, self.status = [], [], {}, 200
        self.answering = threading.Event()
        self.answering.set()

    def add_key(self, kid, algorithm="ES256"):
        if algorithm == "ES256":
            key = ec.generate_private_key(ec.SECP256R1())
        else:
            key = rsa.generate_private_key(65537, 2048)
        self.private[kid] = key, algorithm
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
        self.published.append(public | {"kid": kid})

    def token(self, user_id, key, kid=None, **claims):
        usual = {"sub": user_id, "iss": self.url, "aud": "portal-app", "exp": time.time() + 600}
        claims = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode(claims, *self.private[key], {"kid": kid or key})


@contextmanager
def running_issuer():
    with Issuer() as issuer:
        threading.Thread(target=issuer.serve_forever, args=[0.02], daemon=True).start()
        yield issuer
        issuer.answering.set()
        issuer.shutdown()
