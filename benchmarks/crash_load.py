"""The load under which the server is killed: customers, and the model that answers them."""

import json
import random
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from agentserve.testing import call, calls, say
from agentserve.testing.requests import ModelRequest
from agentserve.testing.steps import Step
from benchmarks.log_rules import ENDS, Event, defers

TOOLS = ("look", "save", "charge", "refund", "credit")
TOOLS_FOR_TWO = ("payout", "transfer")
GATED = ("refund", "credit", *TOOLS_FOR_TWO)
ASKED_CENTS = 900
PATIENCE_SECONDS = 90

_RETRY_SECONDS = 0.25
_OUTCOME = re.compile(r"\[This is from the server.+?(call_\w+)")


def topic_of(text: str) -> str:
    """A turn goes by its message, or by the call whose outcome has woken it."""
    return outcome[1] if (outcome := _OUTCOME.match(text)) else text


@dataclass
class Model:
    """Answers from the message and the step alone, so a repeated request gets the same reply."""

    last_asked: dict[tuple[str, int], float] = field(default_factory=dict)
    tools: Sequence[str] = TOOLS

    def respond(self, request: ModelRequest) -> Step:
        messages = request.messages
        start = max(n for n, message in enumerate(messages) if message["role"] == "user")
        text = topic_of(messages[start]["text"])
        step = sum(message["role"] == "assistant" for message in messages[start:])
        self.last_asked[text, step] = time.time()
        # Woken turns do less, or each would wake more than one other.
        if step >= random.Random(text).randint(0, 1 if text.startswith("call_") else 3):
            return say(f"{text} is settled. " * 5, delay=0.02)
        chance = random.Random(f"{text}/{step}")
        wanted = (
            call(chance.choice(self.tools), tag=f"{text}/{step}/{n}", seconds=chance.random() * 0.3)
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
    edited: dict[str, int] = field(default_factory=dict)  # The cents, by call.
    streamed: list[Event] = field(default_factory=list)
    stuck: bool = False


class Customer:
    """Holds one conversation after another, and retries as a careful client does.

    `tokens` are those of two people, for the tools that need both. The first also chats.
    """

    def __init__(
        self, url: str, name: str, closing_time: threading.Event, tokens: Sequence[str] = ()
    ) -> None:
        self.sessions: list[CustomerSession] = []
        self._name, self._closing_time = name, closing_time
        self._chance = random.Random(name)
        self._http = httpx.Client(base_url=url, timeout=PATIENCE_SECONDS, trust_env=False)
        self._people = [{"Authorization": f"Bearer {token}"} for token in tokens] or [{}]
        self._http.headers.update(self._people[0])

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
        """Read until every turn has ended, deciding approvals on the way.

        Each accepted message has a turn, and so has each call with `wait=False`.
        """
        for event in self._events(session):
            session.streamed.append(event)
            if event["type"] == "approval.requested":
                if defers(event) and self._chance.random() < 0.15:
                    self._send(session)
                self._decide(session, event["data"]["callId"], event["data"]["policy"]["count"])
            turns = len(session.accepted) + sum(map(defers, session.streamed))
            if sum(e["type"] in ENDS for e in session.streamed) == turns:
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

    def _decide(self, session: CustomerSession, call_id: str, count: int) -> None:
        time.sleep(self._chance.random() * 0.2)
        decision = self._chance.choice(["approve", "approve", "deny"])
        route, cents = f"/session/{session.session_id}/approvals/{call_id}", 500
        last: dict[str, Any] = {"decision": decision}
        steps = [(0, {"decision": "approve"})] * (count - 1) + [(count - 1, last)]
        if decision == "approve" and self._chance.random() < 0.5:
            last["input"], session.edited[call_id] = {"cents": cents}, cents
            # The edit voids the first person's approval, so they have to give it again.
            steps += [(0, {"decision": "approve", "revision": 1})] * (count - 1)
        for person, body in steps:
            answer = self._post(route, body, self._people[person])
            if answer.status_code != 409:  # An earlier try counted, and its answer was lost.
                answer.raise_for_status()
        session.decided[call_id] = decision

    def _post(self, route: str, body: dict[str, Any], headers: dict[str, str]) -> httpx.Response:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with suppress(httpx.NetworkError, httpx.RemoteProtocolError):
                answer = self._http.post(route, json=body, headers=headers)
                # An edit is checked by a host, which may be killed meanwhile.
                if answer.status_code != 503 or "input" not in body:
                    return answer
            _check(deadline)
            time.sleep(_RETRY_SECONDS)


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError
