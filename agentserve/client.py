"""The HTTP client that the command line and `agentserve.serve()` share."""

import ipaddress
import json
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from agentserve.text.sanitize import clean

# Every command imports this file, and httpx would slow the start of those that call no server.
if TYPE_CHECKING:
    import httpx

RECONNECT_SECONDS = 60.0


class ApiError(Exception):
    """A request failed. `code` is the protocol's, or `unreachable` or `bad_response`."""

    def __init__(self, code: str, message: str, status: int = 0, details: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status
        self.details = details

    @property
    def passing(self) -> bool:
        """Whether a server that is restarting would explain this."""
        if self.code in ("agent_invalid", "agent_stopped"):
            return False
        return self.code == "unreachable" or self.status in (502, 503, 504)


def http_client(url: str, token: str | None) -> "httpx.Client":
    import httpx

    return httpx.Client(
        headers={b"Authorization": f"Bearer {token}".strip().encode()} if token else {},
        # A tool may run for as long as its author allows, so only reaching the server is timed.
        timeout=httpx.Timeout(None, connect=10),
        # Each attempt of an eval run holds a stream open.
        limits=httpx.Limits(max_connections=None),
        # A proxy cannot reach this machine's loopback, and must not see its token.
        trust_env=not is_loopback(httpx.URL(url).host),
    )


class Client:
    """Talks to one server. `relocate` is asked where the server is now when it is lost.

    Clients may share an `http` from `http_client`, which then holds the token.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        relocate: Callable[[], str] | None = None,
        *,
        http: "httpx.Client | None" = None,
    ) -> None:
        self.url = url.rstrip("/")
        self._relocate = relocate
        self._http = http or http_client(url, token)

    def close(self) -> None:
        self._http.close()

    def request(
        self, method: str, path: str, body: Any = None, *, key: str | None = None, **query: Any
    ) -> Any:
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        content = None if body is None else json.dumps(body, default=_file_as_json)
        params = {name: clean(value) for name, value in query.items() if value is not None}
        return _json(self._send(method, path, content=content, params=params, headers=headers))

    def upload(self, path: str, archive: bytes) -> Any:
        headers = {"Content-Type": "application/gzip"}
        return _json(self._send("POST", path, content=archive, headers=headers))

    def download(self, path: str) -> bytes:
        return self._send("GET", path).content

    def _send(self, method: str, path: str, **request: Any) -> "httpx.Response":
        import httpx

        send = partial(self._http.request, method, **request)
        try:
            try:
                response = send(url=self.url + path)
            except httpx.ConnectError:
                if not self._relocate:
                    raise
                # Nothing was sent, so even a write may go to the server's successor.
                self.url = self._relocate()
                response = send(url=self.url + path)
        except httpx.RequestError as error:
            raise self._unreachable(error) from None
        if not response.is_success:
            raise refusal_of(response)
        return response

    def get(self, path: str, **query: Any) -> Any:
        return self._persist(lambda: self.request("GET", path, **query))

    def post_once(self, path: str, body: Any = None) -> Any:
        """POST to a route where a repeat does no harm, repeating until it is answered."""
        key = uuid.uuid4().hex
        return self._persist(lambda: self.request("POST", path, body, key=key))

    def deliver(self, path: str, content: bytes, headers: Mapping[str, str]) -> Any:
        """POST a webhook's exact bytes, repeating until it is answered. Its id makes that safe."""
        send = partial(self._send, "POST", path, content=content, headers=headers)
        return self._persist(lambda: _json(send()))

    def lines(self, path: str, **query: Any) -> Iterator[Any]:
        import httpx

        # An open stream carries heartbeats: one that is silent for this long is dead.
        timeout = httpx.Timeout(60, connect=10)
        try:
            with self._http.stream(
                "GET", self.url + path, params=query, timeout=timeout
            ) as response:
                if not response.is_success:
                    response.read()
                    raise refusal_of(response)
                # Not iter_lines(): it would also break a record at U+2028.
                rest = b""
                for chunk in response.iter_bytes():
                    *whole, rest = (rest + chunk).split(b"\n")
                    yield from (json.loads(line) for line in whole if line.strip())
        except httpx.RequestError as error:
            raise self._unreachable(error) from None

    def _persist(self, attempt: Callable[[], Any]) -> Any:
        deadline = time.monotonic() + RECONNECT_SECONDS
        while True:
            try:
                return attempt()
            except ApiError as error:
                if not error.passing or time.monotonic() > deadline:
                    raise
            time.sleep(0.25)
            if self._relocate:
                self.url = self._relocate()

    def _unreachable(self, error: "httpx.RequestError") -> ApiError:
        cause = str(error) or type(error).__name__
        return ApiError("unreachable", f"Cannot reach {self.url}: {cause}")


@dataclass(frozen=True)
class AgentClient:
    """The routes of one agent."""

    client: Client
    slug: str
    prefix: str

    def call_tool(self, name: str, input: Any, session_id: str | None = None) -> dict[str, Any]:
        body = {"input": input} | ({"sessionId": session_id} if session_id else {})
        # Never repeated: the tool may have run even though its answer was lost.
        return dict(self.client.request("POST", self.path("tools", name), body))

    def start(self, message: str, **fields: Any) -> Any:
        return self.client.post_once(self.path("session"), {"message": message, **fields})

    def follow_up(self, session_id: str, message: str, **fields: Any) -> Any:
        token = self.session(session_id).get("continuationToken")
        if not token:
            raise ApiError("forbidden", f"You may read session {session_id}, but not continue it.")
        body = {"message": message, "continuationToken": token, **fields}
        return self.client.post_once(self.path("session", session_id), body)

    def download(self, file_id: str) -> bytes:
        return self.client.download(self.path("files", file_id))

    def stop(self, session_id: str) -> None:
        self.client.post_once(self.path("session", session_id, "stop"))

    def decide(
        self, session_id: str, call_id: str, decision: str, reason: str | None, **edit: Any
    ) -> Any:
        """`edit` may have `input`, with new values, and the `revision` that was read."""
        given = {"decision": decision, "reason": reason, **edit}
        body = {name: value for name, value in given.items() if value}
        return self.client.request(
            "POST", self.path("session", session_id, "approvals", call_id), body
        )

    def answer(self, session_id: str, call_id: str, answer: str, **fields: Any) -> None:
        path = self.path("session", session_id, "questions", call_id)
        self.client.request("POST", path, {"answer": answer, **fields})

    def info(self) -> Any:
        return self.client.get(self.path("info"))

    def session(self, session_id: str) -> Any:
        return self.client.get(self.path("session", session_id))

    def sessions(self, limit: int, **filters: str | None) -> list[Any]:
        found: list[Any] = []
        cursor = None
        while len(found) < limit:
            size = min(limit - len(found), 100)
            page = self.client.get(self.path("sessions"), limit=size, cursor=cursor, **filters)
            found += page["sessions"]
            if not (cursor := page["next"]):
                break
        return found

    def cost(self, session_id: str) -> Any:
        return self.client.get(self.path("session", session_id, "cost"))

    def eval_run(self, reference: str, **query: Any) -> Any:
        return self.client.get(self.path("evals", "runs", reference), **query)

    def approvals(self, **filters: str | None) -> Any:
        return self.client.get(self.path("approvals"), **filters)["approvals"]

    def approval(self, session_id: str, call_id: str) -> Any:
        return self.client.get(self.path("session", session_id, "approvals", call_id))

    def session_approvals(self, session_id: str) -> Any:
        return self.client.get(self.path("session", session_id, "approvals"))["approvals"]

    def events(self, session_id: str) -> Any:
        return self.client.get(self.path("session", session_id, "events"), format="json")["events"]

    def follow(
        self, session_id: str, index: int, on_drop: Callable[[ApiError], None]
    ) -> Iterator[Any]:
        """Yield each event from `index` once, across reconnections, until the session waits."""
        path = self.path("session", session_id, "stream")
        while True:
            try:
                for event in self.client.lines(path, startIndex=index, until="idle"):
                    index = event["index"] + 1
                    yield event
            except ApiError as error:
                if not error.passing:
                    raise
                on_drop(error)
            # A server that shuts down ends its streams cleanly too, so the end proves nothing.
            session = self.session(session_id)
            if session["status"] not in ("queued", "running") and session["nextIndex"] <= index:
                return
            time.sleep(0.25)

    def path(self, *parts: str) -> str:
        """The route below the agent's `/v1`, with each part as one segment."""
        # An id of ".." would otherwise be resolved, and name another route.
        quoted = (quote(clean(part), safe="").replace(".", "%2E") for part in parts)
        return "/".join([self.prefix, "v1", *quoted])


def discover(client: Client, slug: str | None = None) -> list[AgentClient]:
    """The agents at the client's URL, which is a server's root or one agent's own."""
    try:
        listed = client.request("GET", "/v1/agents")["agents"]
    except ApiError as error:
        if error.status != 404:
            raise
        listed = [{"slug": client.request("GET", "/v1/info")["slug"], "url": ""}]
    agents = [AgentClient(client, agent["slug"], agent["url"]) for agent in listed]
    chosen = [agent for agent in agents if slug in (None, agent.slug)]
    if not agents:
        raise ApiError("not_found", f"{client.url} serves no agent that you may use.")
    if not chosen:
        names = ", ".join(agent.slug for agent in agents)
        raise ApiError("not_found", f"There is no agent {slug!r}. The agents are: {names}.")
    return chosen


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _file_as_json(value: Any) -> Any:
    """`attachments` takes `agentserve.File`, which comes later in the order of imports."""
    if not hasattr(value, "as_json"):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return value.as_json()


def _json(response: "httpx.Response") -> Any:
    try:
        return response.json()
    except ValueError:
        raise _foreign(response) from None


def refusal_of(response: "httpx.Response") -> ApiError:
    try:
        error = response.json()["error"]
        return ApiError(error["code"], error["message"], response.status_code, error.get("details"))
    except (ValueError, KeyError, TypeError):
        return _foreign(response)


def _foreign(response: "httpx.Response") -> ApiError:
    where = f" to {response.headers['Location']}" if response.has_redirect_location else ""
    message = (
        f"{response.url} answered {response.status_code} {response.reason_phrase}{where}, "
        "not as an agentserve server does. Check the URL."
    )
    return ApiError("bad_response", message, response.status_code)
