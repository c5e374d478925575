"""The base class of the wire formats, which collects a reply's text and tool calls."""

import asyncio
import json
import secrets
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from pydantic_core import from_json

from agentserve.providers.failures import MalformedReply, ProviderFailure
from agentserve.providers.history_repair import origin
from agentserve.providers.types import Discard, OnPart, ReasoningDelta, Reply, Request, TextDelta
from agentserve.providers.wire.finish_reasons import meaning_of
from agentserve.providers.wire.think_tags import OPEN, ThinkTags, split_unopened
from agentserve.sdk.agent import Model
from agentserve.sdk.events import Action, FinishReason, Usage
from agentserve.sdk.tools.arguments import call_input, join, with_strings_decoded
from agentserve.text.sanitize import clean

Json = dict[str, Any]

_PAUSE_SECONDS = 0.05


class Deltas:
    """Passes on streamed text, cleaned, and keeps it.

    With `merged`, the pieces after the first wait for `pass_on`. With `after`, they follow those.
    """

    def __init__(
        self,
        kind: type[TextDelta | ReasoningDelta],
        on_part: OnPart,
        *,
        merged: bool = False,
        after: "Deltas | None" = None,
    ) -> None:
        self.pieces: list[str] = []
        self.pause: asyncio.Future[None] | None = None
        self._kind = kind
        self._on_part = on_part
        self._merged, self._after = merged, after
        self._held = ""
        self._passed_on = 0

    def add(self, text: str) -> None:
        if self._held or not text.isascii() or "\x00" in text:
            text = self._held + text
            # The other half of a surrogate pair may come in the next delta.
            self._held = text[-1] if "\ud800" <= text[-1:] <= "\udbff" else ""
            text = clean(join([text.removesuffix(self._held)]))
        if text:
            self.pieces.append(text)
            if not (self._merged and self._passed_on):
                self.pass_on()

    def pass_on(self) -> None:
        if waiting := self.pieces[self._passed_on :]:
            if self._after:
                self._after.pass_on()
            self._passed_on = len(self.pieces)
            self.pause = self._on_part(self._kind("".join(waiting)))

    async def wait_out_pause(self) -> None:
        if pause := self.pause:
            self.pause = None
            await asyncio.wait([pause], timeout=_PAUSE_SECONDS)

    def replace(self, whole: str) -> None:
        self.pieces.clear()
        self._passed_on = 0
        self.add(whole)

    def finish(self) -> str:
        if self._held:
            self._held = ""
            self.add("\ufffd")
        self.pass_on()
        return "".join(self.pieces)


class Exchange(ABC):
    """One attempt at a reply."""

    wire: ClassVar[str]

    def __init__(self, model: Model, request: Request, on_part: OnPart) -> None:
        self.model = model
        self.request = request
        self.text = Deltas(TextDelta, on_part, merged=True)
        self.reasoning = Deltas(ReasoningDelta, on_part, after=self.text)
        self.content = ThinkTags(self.text.add, self.reasoning.add)  # Takes the streamed text.
        self.finished = False
        self.finish_reason: FinishReason = "stop"
        self.usage = Usage()
        self.notice: str | None = None
        self._stated_reason = ""
        self._on_part = on_part

    @abstractmethod
    def calls(self) -> list[Action]: ...

    @abstractmethod
    def native(self) -> Json | None:
        """What the next request needs beyond the text and the calls."""

    def end_with(self, reason: object) -> None:
        """Note why the reply ended. A later reason cannot make an unfinished reply whole."""
        if self.finish_reason in ("stop", "tool_call"):
            self._stated_reason = clean(str(reason)[:100])
            self.finish_reason = meaning_of(self._stated_reason)

    def reply(self) -> Reply:
        """Return the reply. An unfinished one has no calls: any of them may be incomplete."""
        self.content.finish()
        self.reasoning.finish()
        text, reason = self.text.finish(), self.finish_reason
        if reason not in ("stop", "tool_call"):
            stated = self._stated_reason
            return Reply(self.model.id, text, [], reason, self.usage, None, stated_reason=stated)
        calls = [self._fitted(call) for call in self.calls()]
        if reason == "tool_call" and not calls:
            raise MalformedReply("The reply announced a tool call and held none.")
        if self.content.place == "inside" and not calls:  # The tag was never closed, so it is text.
            text = self._restate("", OPEN + self.reasoning.finish())
        elif not self.reasoning.pieces and (unopened := split_unopened(text)):
            text = self._restate(*unopened)
        if (native := self.native()) is not None:
            native = {"origin": origin(self.wire, self.model.base_url), **clean(native)}
        reason = "tool_call" if calls else "stop"
        return Reply(self.model.id, text, calls, reason, self.usage, None, native)

    def _fitted(self, call: Action) -> Action:
        schema = next((t.schema for t in self.request.tools if t.name == call.tool_name), {})
        return call.model_copy(update={"input": with_strings_decoded(call.input, schema)})

    def _restate(self, reasoning: str, text: str) -> str:
        """Withdraw the deltas so far, now that the end shows which of them were reasoning."""
        self._on_part(Discard())
        self.reasoning.replace(reasoning)
        self.text.replace(text)
        return text


class StreamedExchange(Exchange):
    """An attempt in one wire format: the `body` to send, and a reader of the events in reply."""

    path: ClassVar[str]
    body: Json

    @staticmethod
    def headers(key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def read(self, data: str) -> None:
        """Take the data of one server-sent event, and set `finished` at the terminal one."""


def openai_usage(usage: Json, prompt_field: str, reply_field: str) -> Usage:
    prompt, reply = usage.get(prompt_field) or 0, usage.get(reply_field) or 0
    cached = usage.get(f"{prompt_field}_details") or {}
    read, written = cached.get("cached_tokens") or 0, cached.get("cache_write_tokens") or 0
    # Gemini and xAI count thinking in the total alone. Some gateways count the cache there.
    unlisted = max((usage.get("total_tokens") or 0) - prompt - reply, 0) if prompt else 0
    if unlisted == read + written:
        prompt += unlisted
    else:
        reply += unlisted
    return Usage(
        input_tokens=prompt, output_tokens=reply, cache_read_tokens=read, cache_write_tokens=written
    )


def parse(data: str) -> Any:
    """Decode an event. The quick parser refuses the half surrogate pairs that servers do send."""
    try:
        return from_json(data)
    except ValueError:
        return json.loads(data)


def action(name: str | None, arguments: str) -> Action:
    """Make a call under an id of our own: a provider's may be blank or repeated."""
    call_id = f"call_{secrets.token_hex(12)}"
    return Action(call_id=call_id, tool_name=name or "", input=call_input(arguments))


def with_params(body: Json, model: Model, reserved: tuple[str, ...]) -> Json:
    """Lay the model's `params` over a body. Objects are merged, and None removes a field."""
    for name, value in model.params.items():
        if name in ("model", "stream", "tools", *reserved):
            raise ProviderFailure(
                "model_error", f"Remove {name!r} from params: the server sets it."
            )
        if value is None:
            body.pop(name, None)
        elif isinstance(value, dict) and isinstance(body.get(name), dict):
            body[name] = body[name] | value
        else:
            body[name] = value
    return body
