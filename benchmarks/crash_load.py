"""The load under which the server is killed: customers, and the model that answers them."""

import json
import random
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from agentserve.testing import call, calls, say
from agentserve.testing.requests import ModelRequest
from agentserve.testing.steps import Step
from benchmarks.log_rules import ENDS, Event

TOOLS = ("look", "save", "charge", "refund")
PATIENCE_SECONDS = 90

_RETRY_SECONDS = 0.25


@dataclass
class Model:
    """Answers from the message and the step alone, so a repeated request gets the same reply."""

    last_asked: dict[tuple[str, int], float] = field(default_factory=dict)

    def respond(self, request: ModelRequest) -> Step:
        messages = request.messages
        start = max(n for n, message in enumerate(messages) if message["role"] == "user")
        text = messages[start]["text"]
        step = sum(message["role"] == "assistant" for message in messages[start:])
        self.last_asked[text, step] = time.time()
        if step >= random.Random(text).randint(0, 3):
            return say(f"{text} is settled. " * 5, delay=0.02)
        chance = random.Random(f"{text}/{step}")
        wanted = (
            call(chance.choice(TOOLS), tag=f"{text}/{step}/{n}", seconds=chance.random() * 0.3)
            for n in range(chance.randint(1, 3))
        )
        return calls(*wanted, text="One moment.")


@dataclass
class CustomerSession:
    """What a customer knows of one session: only what the server acknowledged or streamed."""

    session_id: str = ""
    token: str = ""
    accepted: list[str] = field(default_factory=list)
    decided: dict[str, str] = field(default_factory=dict)
    streamed: list[Event] = field(default_factory=list)
    stuck: bool = False


class Customer:
    """Holds one conversation after another, and retries as a careful client does."""

    def __init__(self, url: str, name: str, closing_time: threading.Event) -> None:
        self.sessions: list[CustomerSession] = []
        self._name, self._closing_time = name, closing_time
        self._chance = random.Random(name)
        self._http = httpx.Client(base_url=url, timeout=PATIENCE_SECONDS, trust_env=False)

    def run(self) -> None:
        with self._http:
            while not self._closing_time.is_set():
                self.sessions.append(session := CustomerSession())
                try:
                    for _ in range(self._chance.randint(1, 3)):
                        self._send(session)
                        if self._chance.random() < 0.3:
                            self._send(session)
                        self._follow(session)
                except (TimeoutError, httpx.ReadTimeout):
                    session.stuck = True

    def _send(self, session: CustomerSession) -> None:
        text = f"{self._name}-{len(self.sessions)}-{len(session.accepted)}"
        route, body = "/session", {"message": text}
        if session.session_id:
            route += f"/{session.session_id}"
            body |= {"continuationToken": session.token, "whenBusy": "queue"}
        answer = self._post(route, body, {"Idempotency-Key": text}).raise_for_status().json()
        session.session_id, session.token = answer["sessionId"], answer["continuationToken"]
        session.accepted.append(text)

    def _follow(self, session: CustomerSession) -> None:
        """Read until every accepted message's turn has ended, deciding approvals on the way."""
        for event in self._events(session):
            session.streamed.append(event)
            if event["type"] == "approval.requested":
                self._decide(session, event["data"]["callId"])
            if sum(e["type"] in ENDS for e in session.streamed) == len(session.accepted):
                return

    def _events(self, session: CustomerSession) -> Iterator[Event]:
        route = f"/session/{session.session_id}/stream"
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with (
                suppress(httpx.NetworkError, httpx.RemoteProtocolError),
                self._http.stream(
                    "GET", route, params={"startIndex": len(session.streamed)}
                ) as got,
            ):
                # A line cut by a kill raises in the transport, so each one here is whole.
                for line in got.raise_for_status().iter_lines():
                    if line:
                        yield json.loads(line)
                        deadline = time.monotonic() + PATIENCE_SECONDS
                    _check(deadline)
            _check(deadline)
            time.sleep(_RETRY_SECONDS)

    def _decide(self, session: CustomerSession, call_id: str) -> None:
        time.sleep(self._chance.random() * 0.2)
        decision = self._chance.choice(["approve", "approve", "deny"])
        route = f"/session/{session.session_id}/approvals/{call_id}"
        answer = self._post(route, {"decision": decision}, {})
        if answer.status_code != 409:  # An earlier try counted, and its answer was lost.
            answer.raise_for_status()
        session.decided[call_id] = decision

    def _post(self, route: str, body: dict[str, Any], headers: dict[str, str]) -> httpx.Response:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with suppress(httpx.NetworkError, httpx.RemoteProtocolError):
                return self._http.post(route, json=body, headers=headers)
            _check(deadline)
            time.sleep(_RETRY_SECONDS)


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError
