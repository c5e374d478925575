"""`Trial`: one attempt at a case, which talks to the agent and checks what it did."""

import asyncio
import inspect
import json
import math
from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping
from datetime import datetime
from functools import wraps
from os import PathLike
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar

from agentserve.masking.maskers import mask
from agentserve.sdk import events
from agentserve.sdk.evals.check_results import CheckFailed, CheckResults
from agentserve.sdk.evals.checks import Checks, Turn, Waiting
from agentserve.sdk.evals.decisions import Verdict
from agentserve.sdk.evals.fixtures import find_fixture, fixture_text
from agentserve.sdk.evals.matchers import cut, matches, show
from agentserve.sdk.events import Event
from agentserve.sdk.files import File
from agentserve.sdk.users import User

if TYPE_CHECKING:
    import httpx

P = ParamSpec("P")
T = TypeVar("T")
Attachment = File | str | PathLike[str]


class TrialClient(Protocol):
    """How a trial reaches its server. Each call blocks."""

    live: bool
    below: dict[str, list[Event]]
    """The events of subagents' sessions."""

    def tool_names(self) -> list[str]: ...
    def start(self, message: str, fields: dict[str, Any]) -> str: ...
    def follow_up(self, session_id: str, message: str, fields: dict[str, Any]) -> None: ...
    def deliver(
        self, method: str, route: str, body: bytes, headers: Mapping[str, str]
    ) -> "tuple[httpx.Response, list[str]]": ...
    def decide(self, session_id: str, call_id: str, verdict: dict[str, Any]) -> None: ...
    def answer(self, session_id: str, call_id: str, text: str, files: list[File]) -> None: ...
    def download(self, file: events.FileRef) -> File: ...
    def settle(self, session_id: str) -> list[Event]:
        """Wait until the session does, and return the events that are new."""


Judge = Callable[[str, list[Event], str | None], Coroutine[Any, Any, tuple[bool, str]]]


def _awaited(
    method: Callable[Concatenate["Trial", P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Trial", P], Coroutine[Any, Any, T]]:
    """Notes each call, so that a forgotten `await` fails the case and does not skip a check."""

    @wraps(method)
    def call(self: "Trial", /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
        work = method(self, *args, **kwargs)
        self._begun.append((work, self._results.place()))
        return work

    return call


class Trial(Checks):
    """What a case is given. Its own checks cover the whole case, and a turn's only that turn."""

    def __init__(self, results: CheckResults, client: TrialClient, judge: Judge) -> None:
        super().__init__(results, client)
        self._client, self._judge, self._below = client, judge, client.below
        self._askers: dict[str, Turn] = {}
        self._begun: list[tuple[Coroutine[Any, Any, Any], str | None]] = []
        self.session_id: str | None = None
        """The session that the next `send` continues."""

    @property
    def sync(self) -> Any:
        """The methods that are awaited, for a case that is a plain `def`."""
        return _Blocking(self)

    @_awaited
    async def send(
        self,
        message: str = "",
        *,
        attachments: Attachment | Iterable[Attachment] = (),
        workspace_files: Mapping[str, str] | None = None,
        channel_state: Mapping[str, Any] | None = None,
        dry_run: bool | None = None,
        as_of: datetime | str | None = None,
        user: User | str | None = None,
        new_session: bool = False,
    ) -> Turn:
        """Send a message, and wait until its turn ends or waits for a person.

        An attachment may be a path, which counts from the project's root as a fixture's does.
        """
        if dry_run is False and not self._client.live:
            raise ValueError("To make real writes, a case needs @case(live=True).")
        fields: dict[str, Any] = {"workspaceFiles": dict(workspace_files or {})}
        if files := _attached(attachments):
            fields["attachments"] = files
        if channel_state:
            fields["channelState"] = dict(channel_state)
        if user is not None:
            user = User(user) if isinstance(user, str) else user
            fields["sendAs"] = {"id": user.id, "name": user.name, "claims": dict(user.claims)}
        if (session_id := self.session_id) and not new_session:
            if as_of is not None or (dry_run is not None and self._client.live):
                raise ValueError("as_of and dry_run need a new session. Add new_session=True.")
            await asyncio.to_thread(self._client.follow_up, session_id, message, fields)
        else:
            instant = as_of.isoformat() if isinstance(as_of, datetime) else as_of
            fields |= {"dryRun": bool(dry_run), "asOf": instant}
            session_id = await asyncio.to_thread(self._client.start, message, fields)
        return await self._follow(Turn(self._results, self._client), session_id)

    @_awaited
    async def deliver(
        self,
        route: str,
        payload: Any = b"",
        *,
        headers: Mapping[str, str] | None = None,
        method: str = "POST",
    ) -> Turn:
        """Send a channel's route, such as `tickets/ticket`, a payload, and wait for its turns.

        The payload is a saved file's path, bytes, or a value for JSON. It needs no signature.
        """
        body, saved = _payload(payload)
        sent = {name.lower(): value for name, value in (*saved.items(), *(headers or {}).items())}
        turn = Turn(self._results, self._client)
        turn.response, sessions = await asyncio.to_thread(
            self._client.deliver, method, route, body, sent
        )
        self.response = turn.response
        for session_id in sessions:
            await self._follow(turn, session_id)
        return turn

    @_awaited
    async def approve(
        self,
        tool: str | None = None,
        *,
        input: Any = None,
        edit: Mapping[str, Any] | None = None,
        by: str | None = None,
        reason: str | None = None,
    ) -> Turn:
        """Approve the first call that waits, or the first of this tool and input, and go on.

        `edit` has new values for editable fields. `by` names one approver, and with no name as
        many approve as the policy needs.
        """
        return await self._decide(tool, input, Verdict("approve", by, reason, edit))

    @_awaited
    async def approve_all(self, *, but: Collection[str] = ()) -> None:
        """Approve each call that waits, now or as the turn goes on, except those of these tools."""
        while tools := [
            each.tool_name
            for _, each in self._waiting()
            if isinstance(each, events.ApprovalRequested) and each.tool_name not in but
        ]:
            await self._decide(tools[0], None, Verdict("approve"))

    @_awaited
    async def deny(
        self,
        tool: str | None = None,
        *,
        input: Any = None,
        by: str | None = None,
        reason: str | None = None,
    ) -> Turn:
        return await self._decide(tool, input, Verdict("deny", by, reason))

    @_awaited
    async def answer(
        self,
        text: str = "",
        *,
        question: Any = None,
        attachments: Attachment | Iterable[Attachment] = (),
    ) -> Turn:
        """Answer the first question that waits, or the first like this one, and go on."""
        session_id, call_id = self._first("answer", events.QuestionRequested, None, question)
        await asyncio.to_thread(
            self._client.answer, session_id, call_id, text, _attached(attachments)
        )
        return await self._follow(self._askers[call_id], session_id)

    def judge(self, rubric: str, *, model: str | None = None) -> Coroutine[Any, Any, bool]:
        """Have a model say whether the conversation so far meets the rubric."""
        if not rubric.strip():
            raise ValueError("A judge needs a rubric.")
        place = self._results.place()

        async def judge() -> bool:
            if not self.events:
                return self._results.add("judge", False, rubric, self._status(), place=place)
            ok, why = await self._judge(rubric, self.events, model)
            return self._results.add("judge", ok, rubric, why, model_judged=True, place=place)

        self._begun.append((work := judge(), place))
        return work

    def metric(self, name: str, value: float) -> None:
        """Keep a number with the result, to compare between runs. It is no check."""
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise ValueError(f"The metric {name} must be a finite number, not {value!r}.")
        self._results.metrics[mask(str(name))] = float(value)

    def log(self, *values: object) -> None:
        """Keep a line with the result. It is shown on a failure, and with `--verbose`."""
        self._results.logs.append(cut(mask(" ".join(map(str, values))), 10_000))

    async def _decide(self, tool: str | None, input: Any, verdict: Verdict) -> Turn:
        session_id, call_id = self._first(verdict.decision, events.ApprovalRequested, tool, input)
        for body in verdict.bodies(call_id, self.events):
            await asyncio.to_thread(self._client.decide, session_id, call_id, body)
        # With `wait=False`, other turns may have come since the one that asked.
        return await self._follow(self._askers[call_id], session_id)

    def _first(
        self, name: str, kind: type[events.EventData], tool: str | None, like: Any
    ) -> tuple[str, str]:
        for session_id, each in self._waiting():
            about = each.input if isinstance(each, events.ApprovalRequested) else each.question
            if like is not None and not matches(about, like):
                continue
            if isinstance(each, kind) and tool in (None, getattr(each, "tool_name", None)):
                return session_id, each.call_id
        wanted = "an answer" if name == "answer" else f"approval{f' of {tool}' * bool(tool)}"
        wanted += f" for {show(like)}" * (like is not None)
        check = self._results.verdict(name, False, f"the turn waits for {wanted}", self._status())
        raise CheckFailed(f"There is nothing to {name}: {check.actual}", check)

    async def _follow(self, turn: Turn, session_id: str) -> Turn:
        self.session_id, turn._below = session_id, self._below
        new = await asyncio.to_thread(self._client.settle, session_id)
        self.events += new
        turn.events += new
        self._askers |= {e.data.call_id: turn for e in new if isinstance(e.data, Waiting)}
        return turn


def close_unawaited(trial: Trial) -> list[str]:
    """Close the calls that were never awaited to their end, and say where each is."""
    found = []
    for work, place in trial._begun:
        if inspect.iscoroutine(work) and work.cr_frame:
            work.close()
            name = work.__name__
            found.append(f"{place}: t.{name}() needs `await`, or in a plain def, t.sync.{name}().")
    return found


class _Blocking:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._trial, name)
        if name not in ("send", "deliver", "approve", "approve_all", "deny", "answer", "judge"):
            return member
        return lambda *args, **kwargs: asyncio.run(member(*args, **kwargs))


def _attached(given: Attachment | Iterable[Attachment]) -> list[File]:
    """A table's cell holds one path, and is empty in a row that has no file."""
    each = [given] if isinstance(given, File | str | PathLike) else given
    return [file if isinstance(file, File) else File(find_fixture(file)) for file in each if file]


def _payload(payload: Any) -> tuple[bytes, dict[str, str]]:
    """A body, and the headers that were saved beside it, as `github replay --out` does."""
    headers = {"Content-Type": "application/json"}
    if isinstance(payload, bytes):
        return payload, headers
    if not isinstance(payload, str | PathLike):
        return json.dumps(payload).encode(), headers
    file = find_fixture(payload)
    if (saved := file.with_suffix(".headers")).is_file():
        pairs = (line.partition(":") for line in fixture_text(saved).splitlines())
        headers |= {name.strip(): value.strip() for name, colon, value in pairs if colon}
    is_json = file.suffix.lower() == ".json"
    return fixture_text(file).encode() if is_json else file.read_bytes(), headers
