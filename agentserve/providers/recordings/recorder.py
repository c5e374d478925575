"""Records one eval attempt's model requests, or replays them from a recording.

A session's requests come one after another, and a subagent's session hangs under the call that
started it. So nothing depends on the order in which sessions happen to run.
"""

import difflib
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from agentserve.masking.maskers import mask
from agentserve.providers import types
from agentserve.providers.client import ModelClient
from agentserve.providers.recordings.format import (
    Overflow,
    RecordedCall,
    RecordedReply,
    RecordedRequest,
    RecordedSession,
    RecordingModel,
)
from agentserve.providers.recordings.placeholders import DATE, Placeholders, rewrite
from agentserve.providers.recordings.requests import as_text, difference, what_is_new
from agentserve.providers.types import ModelError, Reply, Request, TextDelta
from agentserve.providers.wire.exchange import action
from agentserve.sdk.agent import Model
from agentserve.text.sanitize import clean

DRIFT = "replay_drift"


class RecorderOptions(RecordingModel):
    """`play` is what to answer from. With None, models are asked."""

    play: list[RecordedSession] | None = None
    folders: list[str] = []
    ignored: list[str] = []


class RecorderResult(RecordingModel):
    recorded: list[RecordedSession] = []
    played: int = 0
    problems: list[str] = []
    """Requests that drifted, or that no model answered."""


class AttemptRecorder:
    def __init__(
        self, options: RecorderOptions, changed: Callable[[RecorderResult], object] | None = None
    ) -> None:
        self.options, self.outcome = options, RecorderResult()
        self.unplayed = list(options.play or [])
        self.calls: dict[str, RecordedCall] = {}
        self._changed = changed
        self._clients: dict[str, _RecordedClient] = {}

    def client(
        self,
        models: ModelClient,
        declared: Model | None,
        session: str,
        call_id: str = "",
        builtins: Collection[str] = (),
    ) -> ModelClient:
        """What a session asks in place of `models`. A subagent's has the call that started it."""
        if session not in self._clients:
            kind = _Recorder if self.options.play is None else _Player
            self._clients[session] = kind(self, models, declared, self.calls.get(call_id), builtins)
        return self._clients[session]

    def note(self, problem: str | None = None) -> None:
        self.outcome.problems += filter(None, [mask(problem)])
        if self._changed:
            self._changed(self.outcome)


class _RecordedClient(ModelClient):
    def __init__(
        self,
        recorder: AttemptRecorder,
        models: ModelClient,
        declared: Model | None,
        call: RecordedCall | None,
        builtins: Collection[str],
    ) -> None:
        self.recorder, self.models, self.declared, self.call = recorder, models, declared, call
        self.builtins = builtins
        self.placeholders = Placeholders(recorder.options.folders, recorder.options.ignored)
        self.session: RecordedSession | None = None
        self.last: tuple[Request, Model | None] | None = None
        self.context_window: int | None = None

    def sent(self, request: Request) -> dict[str, Any]:
        new = what_is_new(request, self.declared, self.last)
        self.last = request, self.declared
        return {
            name: rewrite(mask(clean(part)), self.placeholders.in_request)
            for name, part in new.items()
        }


class _Recorder(_RecordedClient):
    async def window(self, model: Model, env: Mapping[str, str], tokens: int) -> int | None:
        window = await self.models.window(model, env, tokens)
        self.context_window = window or self.context_window
        return window

    async def complete(
        self,
        model: Model,
        request: Request,
        env: Mapping[str, str],
        on_part: types.OnPart,
    ) -> Reply:
        now = datetime.now().astimezone().replace(microsecond=0)
        try:
            reply = await self.models.complete(model, request, env, on_part)
        except ModelError as error:
            if error.code == "context_overflow":
                overflow = Overflow(message=mask(str(error)), window=error.window)
                self._add(self.sent(request), now, overflow=overflow)
            else:
                self.recorder.note(str(error))
            raise
        sent = self.sent(request)
        self._add(sent, now, reply=self._answer(reply))
        return reply

    def _answer(self, reply: Reply) -> RecordedReply:
        """The provider's own blocks are left out: no other provider, and no replay, reads them."""
        calls = {
            each.call_id: RecordedCall(
                tool=mask(each.tool_name), input=self._with_placeholders(each.input)
            )
            for each in reply.calls
        }
        self.recorder.calls |= calls
        return RecordedReply(
            model=reply.model,
            text=self._with_placeholders(reply.text),
            calls=list(calls.values()),
            finish_reason=reply.finish_reason,
            usage=reply.usage,
            context_tokens=reply.context_tokens,
            withheld=[_renamed(each, self.placeholders.in_reply) for each in reply.withheld],
        )

    def _with_placeholders(self, value: Any) -> Any:
        return rewrite(mask(value), self.placeholders.in_reply)

    def _add(self, sent: dict[str, Any], now: datetime, **outcome: Any) -> None:
        if self.session is None:
            self.session = RecordedSession()
            if self.call:
                self.call.session = self.session
            else:
                self.recorder.outcome.recorded.append(self.session)
        known = _window(self.session.steps)
        self.session.steps.append(
            RecordedRequest(
                sent=sent,
                recorded_at=now if DATE.search(as_text(sent)) else None,
                context_window=None if self.context_window == known else self.context_window,
                **outcome,
            )
        )
        self.recorder.note()


class _Player(_RecordedClient):
    played = 0
    drift: str | None = None

    async def window(self, model: Model, env: Mapping[str, str], tokens: int) -> int | None:
        sessions = [self.session] if self.session else self._candidates()
        return _window(sessions[0].steps[: self.played + 1]) if sessions else None

    async def complete(
        self,
        model: Model,
        request: Request,
        env: Mapping[str, str],
        on_part: types.OnPart,
    ) -> Reply:
        if self.drift is None:
            step = self._step(as_text(self.sent(request), self.builtins))
            self.recorder.note(self.drift)
        if self.drift is not None or not step:
            raise ModelError(DRIFT, str(self.drift))
        if step.overflow:
            raise ModelError("context_overflow", step.overflow.message, step.overflow.window)
        assert step.reply
        answer, calls = step.reply, []
        for call in answer.calls:
            given = rewrite(call.input, self.placeholders.fill)
            calls.append(action(call.tool, given if isinstance(given, str) else json.dumps(given)))
            self.recorder.calls[calls[-1].call_id] = call
        if text := clean(self.placeholders.fill(answer.text)):
            on_part(TextDelta(text))
        usage, tokens = answer.usage, answer.context_tokens
        reply = Reply(answer.model, text, calls, answer.finish_reason, usage, 0.0, None, tokens)
        withheld = [_renamed(each, self.placeholders.fill) for each in answer.withheld]
        return replace(reply, withheld=withheld)

    def _step(self, sent: str) -> RecordedRequest | None:
        self.session = self.session or self._choose(sent)
        which = f"Request {self.played + 1}{' of a subagent' * bool(self.call)}"
        if self.played >= len(self.session.steps):
            self.drift = f"{which} is not in the recording:\n{difference('', sent)}"
            return None
        step = self.session.steps[self.played]
        recorded = as_text(step.sent, self.builtins)
        if (sent := self.placeholders.restore_dates(sent, recorded, step.recorded_at)) != recorded:
            self.drift = f"{which} has drifted (- recorded, + now):\n{difference(recorded, sent)}"
            return None
        self.played += 1
        self.recorder.outcome.played += 1
        return step

    def _candidates(self) -> list[RecordedSession]:
        sessions = [self.call.session] if self.call else self.recorder.unplayed
        return [session for session in sessions if session and session.steps]

    def _choose(self, sent: str) -> RecordedSession:
        """A session is known by its first request. One that has drifted gets the closest match."""

        def likeness(session: RecordedSession) -> tuple[bool, float]:
            first = session.steps[0]
            recorded = as_text(first.sent, self.builtins)
            now = Placeholders([], []).restore_dates(sent, recorded, first.recorded_at)
            words = difflib.SequenceMatcher(None, recorded.split(), now.split())
            return now == recorded, words.quick_ratio()

        session = max(self._candidates(), key=likeness, default=RecordedSession())
        if not self.call and session.steps:
            self.recorder.unplayed.remove(session)
        return session


def _renamed(withheld: types.Withheld, change: Callable[[str], str]) -> types.Withheld:
    return replace(withheld, file_id=change(withheld.file_id))


def _window(steps: list[RecordedRequest]) -> int | None:
    return next((step.context_window for step in reversed(steps) if step.context_window), None)
