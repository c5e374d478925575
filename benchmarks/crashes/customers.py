"""The load under which the server is killed: customers who chat, and have their calls decided."""

import base64
import json
import random
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import httpx

from benchmarks.crashes.evidence import CustomerSession, Probe
from benchmarks.crashes.till import FOR_FINANCE, NEED_TWO, file_content
from benchmarks.log_rules import ENDS, Event, defers

PATIENCE_SECONDS = 90

Headers = dict[str, str]

_RETRY_SECONDS = 0.3
_CUT_OFF = (httpx.NetworkError, httpx.RemoteProtocolError)


@dataclass(frozen=True)
class Staff:
    """The headers of each token. With none, all act as the same caller."""

    backend: Headers
    finance: tuple[Headers, Headers]
    outsider: Headers  # May approve, and is in no group.

    def acting_for(self, user: str) -> Headers:
        return self.backend | ({"X-Agent-User": user} if user else {})


_NO_TOKENS = Staff({}, ({}, {}), {})


class Customer:
    """Holds one conversation after another, and retries as a careful client does."""

    upload_share = 0.0

    def __init__(
        self,
        origin: str,
        name: str,
        closing_time: threading.Event,
        agent: str = "till",
        staff: Staff = _NO_TOKENS,
    ) -> None:
        self.sessions: list[CustomerSession] = []
        self._name, self._closing_time, self._agent, self._staff = name, closing_time, agent, staff
        self._chance = random.Random(name)
        self._headers = staff.backend
        self._http = httpx.Client(
            base_url=f"{origin}/{agent}/v1", timeout=PATIENCE_SECONDS, trust_env=False, verify=False
        )

    def run(self) -> None:
        with self._http:
            while not self._closing_time.is_set():
                self.sessions.append(session := CustomerSession(self._agent))
                try:
                    self._converse(session)
                except (TimeoutError, httpx.ReadTimeout):
                    session.stuck = True
                except httpx.HTTPStatusError as error:
                    answer = error.response
                    session.error = f"{answer.url.path}: {answer.status_code} {answer.text}"
                    time.sleep(_RETRY_SECONDS)

    def _converse(self, session: CustomerSession) -> None:
        for _ in range(self._chance.randint(1, 3)):
            self._send(session, stream=self._chance.random() < 0.3)
            if self._chance.random() < 0.3 and not session.refused_at:
                self._send(session)
            self._follow(session)
            if session.refused_at or self._closing_time.is_set():
                return

    def _send(self, session: CustomerSession, *, stream: bool = False) -> None:
        number = f"{len(self.sessions)}-{len(session.accepted)}"
        text, route = f"{self._name}-{number}", "/session"
        body: dict[str, Any] = {"message": text} | ({"stream": True} if stream else {})
        if session.session_id:
            route += f"/{session.session_id}"
            body |= {"continuationToken": session.token, "whenBusy": "queue"}
        if self._chance.random() < self.upload_share:
            data = base64.b64encode(file_content(text)).decode()
            body["attachments"] = [{"name": "order.txt", "data": data}]
        # End users choose the same keys as each other, and must not get each other's answers.
        headers = self._headers | {"Idempotency-Key": number if session.user else text}
        for _ in _attempts():
            with (
                suppress(*_CUT_OFF),
                self._http.stream("POST", route, json=body, headers=headers) as got,
            ):
                if got.is_error and b"budget_exhausted" in got.read():
                    session.refused_at.append(time.time())
                    return
                lines = (json.loads(line) for line in got.raise_for_status().iter_lines() if line)
                answer = next(lines)
                session.session_id, session.token = answer["sessionId"], answer["continuationToken"]
                session.accepted.append(text)
                session.with_upload += [text] * ("attachments" in body)
                with suppress(*_CUT_OFF):
                    for event in lines:
                        session.answered.append(event)
                        if event["type"] == "approval.requested":
                            break
                return

    def _follow(self, session: CustomerSession) -> None:
        """Read until every turn has ended, deciding approvals on the way.

        Each accepted message has a turn, and so has each call with `wait=False`.
        """
        ended = sum((event["type"] in ENDS) - defers(event) for event in session.streamed)
        with closing(self._events(session)) as events:
            while ended < len(session.accepted):
                session.streamed.append(event := next(events))
                ended += (event["type"] in ENDS) - defers(event)
                if event["type"] == "approval.requested":
                    if defers(event) and self._chance.random() < 0.15 and not session.refused_at:
                        self._send(session)
                    self._decide(session, event["data"]["callId"], event["data"]["toolName"])

    def _events(self, session: CustomerSession) -> Generator[Event, None, None]:
        route = f"/session/{session.session_id}/stream"
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            start = {"startIndex": len(session.streamed)}
            with (
                suppress(*_CUT_OFF),
                self._http.stream("GET", route, params=start, headers=self._headers) as got,
            ):
                if got.is_error:
                    got.read()
                # A line cut by a kill raises in the transport, so each one here is whole.
                for line in got.raise_for_status().iter_lines():
                    if line:
                        yield json.loads(line)
                        deadline = time.monotonic() + PATIENCE_SECONDS
                    _check(deadline)
            _check(deadline)
            time.sleep(_RETRY_SECONDS)

    def _decide(self, session: CustomerSession, call_id: str, tool: str) -> None:
        time.sleep(self._chance.random() * 0.2)
        decision = self._chance.choice(["approve", "approve", "approve", "deny"])
        route, count = f"/session/{session.session_id}/approvals/{call_id}", 1 + (tool in NEED_TWO)
        last: dict[str, Any] = {"decision": decision}
        steps = [(0, {"decision": "approve"})] * (count - 1) + [(count - 1, last)]
        if decision == "approve" and self._chance.random() < 0.5:
            session.edited[call_id] = self._chance.randint(1, 500)
            last["input"] = {"cents": session.edited[call_id]}
            # The edit voids the first person's approval, so they have to give it again.
            steps += [(0, {"decision": "approve", "revision": 1})] * (count - 1)
        if tool in FOR_FINANCE and self._chance.random() < 0.3:
            answer = self._request("POST", route, self._staff.outsider, {"decision": "approve"})
            session.probes.append(Probe("approvals by the wrong people", route, answer.status_code))
        for person, body in steps:
            answer = self._request("POST", route, self._staff.finance[person], body)
            if answer.status_code != 409:  # An earlier try counted, and its answer was lost.
                answer.raise_for_status()
        session.decided[call_id] = decision

    def _request(
        self, method: str, route: str, headers: Headers, body: dict[str, Any] | None = None
    ) -> httpx.Response:
        for _ in _attempts():
            with suppress(*_CUT_OFF):
                answer = self._http.request(method, route, json=body, headers=headers)
                # An edit is checked by a host, which may be killed meanwhile.
                if answer.status_code != 503 or "input" not in (body or {}):
                    break
        return answer


def _attempts() -> Iterator[None]:
    """Never ends, but raises TimeoutError."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        yield
        _check(deadline)
        time.sleep(_RETRY_SECONDS)


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError
