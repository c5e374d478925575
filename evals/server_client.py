"""The HTTP client with which one eval attempt calls the server."""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx

from agentserve.client import AgentClient, ApiError, Connection, http_client, refusal_of
from agentserve.client.wire import unreachable
from agentserve.sdk.events import (
    ApprovalRequested,
    Event,
    FileRef,
    SubagentStarted,
    Usage,
    parse_event,
)
from agentserve.sdk.files import File

# With these, the server says that the eval is wrong, not that the channel turned a payload down.
_NO_WAY_IN = ("unauthenticated", "not_found", "method_not_allowed", "agent_stopped")
_TITLE_CHARS = 200


@dataclass(frozen=True)
class AgentUnderTest:
    """`url` is the agent's own: a server's root only in single mode."""

    url: str
    token: str | None = None
    slug: str = ""
    generation: str | None = None

    def connect(self) -> httpx.Client:
        """One pool serves every attempt."""
        http = http_client(self.url, self.token)
        if self.generation:
            http.headers["X-Agent-Generation"] = self.generation
        return http


class AttemptOver(BaseException):
    """The attempt has ended, so what is left of its code must start nothing more."""


class _Marked(Connection):
    """Marks each request as an eval's. Once `over`, it repeats none."""

    def __init__(self, url: str, http: httpx.Client, marks: dict[str, str]) -> None:
        super().__init__(url, http=http)
        self.marks, self.over = marks, threading.Event()

    def go_on(self) -> None:
        if self.over.is_set():
            raise AttemptOver

    def post(
        self, method: str, path: str, body: bytes, headers: Mapping[str, str]
    ) -> httpx.Response:
        """Never repeated, since no delivery of an eval is known as a repeat."""
        sent = httpx.Headers(headers)
        sent.update(self.marks)
        for name in ("Authorization", "X-Agent-Generation", "Content-Length", "Host"):
            sent.pop(name, None)  # Saved ones were for the channel's auth, or another server.
        try:
            return self._http.request(method, self.url + path, content=body, headers=sent)
        except httpx.RequestError as error:
            raise unreachable(self.url, error) from None

    def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        request["headers"] = {**request.get("headers", {}), **self.marks}
        return super().send(method, path, **request)

    def persist(self, attempt: Callable[[], Any]) -> Any:
        def unless_over() -> Any:
            self.go_on()
            return attempt()

        return super().persist(unless_over)

    def lines(
        self, path: str, headers: Mapping[str, str] | None = None, body: Any = None, **query: Any
    ) -> Iterator[Any]:
        self.go_on()
        return super().lines(path, headers, body, **query)


class ServerClient:
    def __init__(
        self, target: AgentUnderTest, http: httpx.Client, trial: str, title: str, live: bool
    ) -> None:
        marks = {"X-Agent-Eval": "live" if live else "dry", "X-Agent-Trial": trial}
        self._client = _Marked(target.url, http, marks)
        self._agent = AgentClient(self._client, target.slug, "")
        self._title = title[:_TITLE_CHARS]
        self.live = live
        self.below: dict[str, list[Event]] = {}
        self.sessions: dict[str, int] = {}
        """Each session's next index."""
        self._asked: set[str] = set()

    def tool_names(self) -> list[str]:
        return sorted(set(_tool_names(self._agent.info())))

    def start(self, message: str, fields: dict[str, Any]) -> str:
        session_id: str = self._agent.start(message, title=self._title, **fields)["sessionId"]
        self._adopt(session_id)
        return session_id

    def follow_up(self, session_id: str, message: str, fields: dict[str, Any]) -> None:
        session = self._agent.session(session_id)
        if not session.get("continuationToken"):
            raise ApiError("forbidden", "The session takes no follow-up. Add new_session=True.")
        if session.get("waitingFor") == "approval":
            # `t.send` returns its turn, so it cannot stay queued.
            fields = fields | {"whenBusy": "interrupt"}
        self._agent.follow_up(session_id, message, **fields)
        self._adopt(session_id)

    def deliver(
        self, method: str, route: str, body: bytes, headers: Mapping[str, str]
    ) -> tuple[httpx.Response, list[str]]:
        self._client.go_on()
        path, mark, query = route.lstrip("/").partition("?")
        if ".." in path.split("/"):
            raise ValueError(f"{route!r} is not a channel's route, such as tickets/ticket.")
        address = f"/v1/channels/{quote(path)}{mark}{query}"
        response = self._client.post(method, address, body, headers)
        if response.is_error and (refusal := refusal_of(response)).code in _NO_WAY_IN:
            raise refusal
        sessions = list(filter(None, response.headers.get("X-Agent-Sessions", "").split(",")))
        self._adopt(*sessions)
        return response, sessions

    def decide(self, session_id: str, call_id: str, verdict: dict[str, Any]) -> None:
        self._client.go_on()
        path = self._agent.path("session", session_id, "approvals", call_id)
        self._client.request("POST", path, verdict)

    def answer(self, session_id: str, call_id: str, text: str, files: list[File]) -> None:
        self._client.go_on()
        self._agent.answer(session_id, call_id, text, attachments=files)

    def download(self, file: FileRef) -> File:
        return File(self._agent.download(file.id), file.name, file.media_type)

    def settle(self, session_id: str) -> list[Event]:
        records = list(self._agent.follow(session_id, self.sessions[session_id], lambda _: None))
        self._client.go_on()
        self.sessions[session_id] += len(records)
        new = _parsed(records)
        self._asked |= {
            each.session_id
            for each in new
            if isinstance(each.data, ApprovalRequested) and not each.data.policy.wait
        }
        self._read_below(new, [*self.below])
        return new

    def close(self) -> tuple[Usage, float | None, str | None]:
        """Stop what still runs or waits. Return the tokens, the cost and the last trace's URL."""
        self._client.over.set()
        usage, costs, url = Usage(), [], None
        for session_id in list(self.sessions):
            path = f"/v1/session/{session_id}"
            session = self._client.request("GET", path)
            # A request that holds up no turn would stay in the approvers' inbox.
            is_open = session["waitingFor"] != "message" or session_id in self._asked
            if is_open and session["status"] not in ("completed", "failed"):
                self._client.request("POST", f"{path}/stop", {"cancelApprovals": True})
            spent, url = self._client.request("GET", f"{path}/cost"), session["traceUrl"]
            usage += Usage.model_validate(spent["usage"])
            costs.append(spent["costUsd"])
        return usage, None if None in costs else sum(costs), url

    def _adopt(self, *sessions: str) -> None:
        for session_id in sessions:
            self.sessions.setdefault(session_id, 0)
            # The attempt may have ended while the request was under way.
            if self._client.over.is_set():
                self._client.request("POST", f"/v1/session/{session_id}/stop")
        self._client.go_on()

    def _read_below(self, new: list[Event], known: list[str]) -> None:
        """Read subagents' sessions. A peer's belongs to another agent, and is left out."""
        started = (each.data for each in new if isinstance(each.data, SubagentStarted))
        fresh = [each.child_session_id for each in started if not each.peer]
        for child in dict.fromkeys([*known, *fresh]):
            log = self.below.get(child)
            if not (log and log[-1].type in ("session.completed", "session.failed")):
                self.below[child] = _parsed(self._agent.events(child))
                self._read_below(self.below[child], [])


def _tool_names(info: Any) -> Iterator[str]:
    yield from (tool["name"] for tool in info["tools"])
    for subagent in info["subagents"]:
        yield from _tool_names(subagent)


def _parsed(records: list[Any]) -> list[Event]:
    return [event for record in records if (event := parse_event(record))]
