"""A local GitHub: its REST API over real HTTP, with the documented limits, paging and errors.

It is mounted under /api/v3, as Enterprise Server is. `repository.py` has the routes.
"""

import hashlib
import hmac
import json
import re
import secrets
import threading
import time
import uuid
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.channels_app.github.api_rules import APP, BOT, ROUTES, Refusal, user
from tests.channels_app.github.repository import Repository

TOKEN, SECRET = "ghp_" + "t" * 36, "a webhook secret"
GRANTED = dict.fromkeys(("contents", "pull_requests", "issues", "statuses", "checks"), "write")


@cache
def app_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def signed(event, payload, *, delivery=None, secret=SECRET, form=False):
    """The keywords of httpx's `post` for one delivery."""
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    body = urlencode({"payload": body}).encode() if form else body
    headers = {
        "Content-Type": "application/x-www-form-urlencoded" if form else "application/json",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": delivery or str(uuid.uuid4()),
    }
    if secret:
        headers["X-Hub-Signature-256"] = (
            "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
        )
    return {"content": body, "headers": headers}


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: object
    actor: dict = None
    status: int = 0


@dataclass
class InjectedFault:
    """What befalls one request. With `held`, it is carried out and its answer is then lost."""

    method: str
    pattern: str
    status: int = 0
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)
    held: threading.Event = None


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/v3"
        self.lock = threading.RLock()
        self.repositories, self.requests, self.faults, self.minted = {}, [], [], {}
        self.granted = GRANTED | {"metadata": "read", "actions": "read"}
        self.events = ["pull_request"]
        self.deliveries = []
        # "active" or "pending", by organization, team and login.
        self.memberships = {}
        self.remaining, self._writes = 5000, defaultdict(deque)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    @property
    def env(self):
        """No credentials, whatever the developer has set."""
        names = ("TOKEN", "APP_ID", "APP_PRIVATE_KEY", "WEBHOOK_SECRET")
        return {f"GITHUB_{name}": "" for name in names} | {"GITHUB_API_URL": self.url}

    @property
    def token_env(self):
        return self.env | {"GITHUB_TOKEN": TOKEN}

    @property
    def app_env(self):
        pem = app_key().private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        return self.env | {"GITHUB_APP_ID": str(APP["id"]), "GITHUB_APP_PRIVATE_KEY": pem.decode()}

    def repository(self, name=None):
        """The App is installed on each one by itself, so each has its own limit on writes."""
        name = name or f"acme/r{len(self.repositories):03}"
        self.repositories[name] = Repository(name, self.url)
        return self.repositories[name]

    def fail(self, method, pattern, status, message="Server Error", headers=(), times=1):
        self.faults += [InjectedFault(method, pattern, status, message, dict(headers))] * times

    def hold(self, method, pattern):
        """Carry out the next such request, and hang up on it once the returned event is set."""
        self.faults.append(fault := InjectedFault(method, pattern, held=threading.Event()))
        return fault.held

    def seen(self, method, pattern):
        return [r for r in self.requests if r.method == method and re.search(pattern, r.path)]

    def log_delivery(self, url, event, payload, status_code=502):
        """The App's webhook has made an attempt. Return its GUID."""
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        listed = {"id": len(self.deliveries), "guid": str(uuid.uuid4()), "event": event}
        listed |= {"delivered_at": at, "status_code": status_code}
        self.deliveries.append((listed, {"url": url, "request": {"payload": payload}}))
        return listed["guid"]

    def take_mishap(self, request):
        for each in self.faults:
            if each.method == request.method and re.search(each.pattern, request.path):
                self.faults.remove(each)
                return each
        return InjectedFault("", "")

    def answer(self, request):
        if not request.headers.get("User-Agent"):
            raise Refusal(403, "Request forbidden by administrative rules.")
        credential = request.headers.get("Authorization", "").partition(" ")[2]
        if re.fullmatch("/app(/.*)?|/repos/[^/]+/[^/]+/installation", request.path):
            return self._as_app(request, credential)
        grant = self.minted.get(credential)
        if credential != TOKEN and not (grant and grant["expires"] > time.time()):
            raise Refusal(401, "Bad credentials")
        request.actor = BOT if grant else user("owner")
        self._limit(request, self._writes[grant and grant["installation"]])
        if request.path == "/user" and not grant:
            return 200, request.actor
        if request.path == "/graphql":
            if "viewer" not in request.body["query"]:
                return 200, {"errors": [{"message": "Field doesn't exist on type 'Query'"}]}
            return 200, {"data": {"viewer": {"login": request.actor["login"]}}}
        if found := re.fullmatch("/orgs/([^/]+)/teams/([^/]+)/memberships/([^/]+)", request.path):
            if grant and "members" not in grant["permissions"]:
                raise Refusal(403, "Resource not accessible by integration")
            if state := self.memberships.get(found.groups()):
                return 200, {"role": "member", "state": state}
        for repository in self.repositories.values():
            root = f"/(?:repos/{re.escape(repository.name)}|repositories/{repository.id})"
            found = re.fullmatch(f"{root}(/.*)?", request.path, re.IGNORECASE)
            if found and (not grant or repository.name == grant["installation"]):
                return self._in_repository(repository, found[1] or "", request, grant)
        raise Refusal(404, "Not Found")

    def _limit(self, request, writes):
        if self.remaining <= 0:
            raise Refusal(403, "API rate limit exceeded")
        if request.method != "GET":
            while writes and writes[0] < time.time() - 60:
                writes.popleft()
            if len(writes) >= 80:
                raise Refusal(403, "You have exceeded a secondary rate limit.", retry_after="60")
            writes.append(time.time())

    def _in_repository(self, repository, path, request, grant):
        for method, pattern, needs, function in ROUTES:
            if method == request.method and (found := re.fullmatch(pattern, path)):
                level = "read" if method == "GET" else "write"
                held = grant and {grant["permissions"].get(name) for name in needs}
                if grant and not held & {level, "write"}:
                    raise Refusal(
                        403,
                        "Resource not accessible by integration",
                        x_accepted_github_permissions=f"{needs[0]}={level}",
                    )
                request.path = f"/repos/{repository.name}{path}"
                request.link = f"{self.url}/repositories/{repository.id}{path}"
                data = function(repository, request, *map(unquote, found.groups()))
                return 201 if method == "POST" else 200, data
        raise Refusal(404, "Not Found")

    def _as_app(self, request, credential):
        try:
            claims = jwt.decode(
                credential, app_key().public_key(), ["RS256"], issuer=str(APP["id"])
            )
        except jwt.PyJWTError:
            raise Refusal(401, "A JSON web token could not be decoded") from None
        if claims["exp"] > time.time() + 600:
            raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")
        if request.path == "/app":
            return 200, APP
        if request.path == "/app/hook/deliveries":
            request.link = self.url + request.path
            return 200, [listed for listed, _ in reversed(self.deliveries)]
        if found := re.fullmatch(r"/app/hook/deliveries/(\d+)", request.path):
            listed, details = self.deliveries[int(found[1])]
            return 200, listed | details
        installations = {
            name: {"id": each.id, "permissions": self.granted, "events": self.events}
            for name, each in self.repositories.items()
        }
        if request.path == "/app/installations":
            return 200, list(installations.values())[:30]
        for name, installation in installations.items():
            if request.path.lower() == f"/repos/{name}/installation".lower():
                return 200, installation
            minting = f"/app/installations/{installation['id']}/access_tokens"
            if (request.method, request.path) == ("POST", minting):
                return self._mint(request, name)
        raise Refusal(404, "Not Found")

    def _mint(self, request, repository):
        asked = (request.body or {}).get("permissions", self.granted)
        if any(self.granted.get(name) not in (level, "write") for name, level in asked.items()):
            raise Refusal(422, "The permissions requested are not granted to this installation.")
        token = f"ghs_{APP['id']}_{secrets.token_urlsafe(380)}"
        self.minted[token] = {
            "permissions": asked,
            "repositories": (request.body or {}).get("repositories"),
            "installation": repository,
            "expires": time.time() + 3600,
        }
        expires_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
        return 201, {"token": token, "expires_at": expires_at, "permissions": asked}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(OSError):  # Tests kill the caller.
            super().handle()

    def respond(self):
        fake_github, url = self.server, urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = "/graphql" if url.path == "/api/graphql" else url.path.partition("/api/v3")[2]
        query = dict(parse_qsl(url.query))
        request = Request(self.command, path, query, self.headers, json.loads(sent or "null"))
        with fake_github.lock:
            fault = fake_github.take_mishap(request)
            status, headers, body = self.outcome(request, fault)
            fake_github.remaining -= status != 304 and fake_github.remaining > 0
            request.status = status
            fake_github.requests.append(request)
        if fault.held:
            fault.held.wait(60)
            self.close_connection = True
            return
        limits = {
            "limit": 5000,
            "remaining": fake_github.remaining,
            "reset": int(time.time()) + 1800,
        }
        self.send_response(status)
        for name, value in ({f"x-ratelimit-{k}": v for k, v in limits.items()} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = respond

    def outcome(self, request, fault):
        headers = {"Content-Type": "application/json; charset=utf-8"}
        try:
            if fault.status:
                raise Refusal(fault.status, fault.message, **fault.headers)
            status, data = self.server.answer(request)
        except Refusal as refusal:
            return refusal.status, headers | refusal.headers, json.dumps(refusal.body).encode()
        if isinstance(data, str):
            return status, {"Content-Type": request.headers["Accept"]}, data.encode()
        if isinstance(data, list):
            data = _page(data, request, headers)
        elif "total_count" in data:
            data = {
                k: _page(v, request, headers) if type(v) is list else v for k, v in data.items()
            }
        body = json.dumps(data).encode()
        if request.method == "GET":
            headers["ETag"] = f'W/"{hashlib.sha256(body).hexdigest()}"'
            if request.headers.get("If-None-Match") == headers["ETag"]:
                return 304, headers, b""
        return status, headers, body


def _page(items, request, headers):
    size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
    if page * size < len(items):
        following = urlencode(request.query | {"page": page + 1})
        headers["Link"] = f'<{request.link}?{following}>; rel="next"'
    return items[(page - 1) * size : page * size]
