"""What one call of a conversation leaves for the next, so that only new messages cost time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar, cast

from pydantic_core import to_json

from agentserve.providers import history_repair
from agentserve.providers.types import AssistantMessage, Message, Request
from agentserve.sdk.agent import Model

# A format may mark its last messages, as Anthropic's does for its cache.
_UNSETTLED_ITEMS = 3
_BYTES_AN_ITEM = 600


class Rendering(Protocol):
    """A history in one wire format."""

    def extend(self, messages: Iterator[Message]) -> None: ...


R = TypeVar("R", bound=Rendering)


class RequestMemo:
    """Serves one conversation, one call at a time. Whatever it reuses, it first finds unchanged."""

    def __init__(self) -> None:
        self._rendered: tuple[object, list[Message], Rendering] | None = None
        self._encoded: dict[str, tuple[list[Any], bytearray]] = {}
        self._sized: tuple[object, int] | None = None

    @property
    def held_bytes(self) -> int:
        """An estimate of its memory."""
        return sum(len(raw) + len(items) * _BYTES_AN_ITEM for items, raw in self._encoded.values())

    def render(self, messages: Sequence[Message], form: object, start: Callable[[], R]) -> R:
        """Render the acceptable history. `form` holds all else that the result depends on."""
        earlier, self._rendered, messages = self._rendered, None, list(messages)
        if earlier and earlier[0] == form and _goes_on_from(earlier[1], messages):
            rendering = cast(R, earlier[2])
            if added := messages[len(earlier[1]) :]:
                rendering.extend(history_repair.acceptable(added, prompted=True))
        else:
            self._encoded.clear()
            (rendering := start()).extend(history_repair.acceptable(messages))
        self._rendered = form, messages, rendering
        return rendering

    def encode(self, body: dict[str, Any]) -> bytes:
        """Return what `to_json` would. The start of a long list is encoded only once."""
        pieces: list[bytes | bytearray] = []
        for name, value in body.items():
            pieces += [b"," if pieces else b"{", to_json(name), b":"]
            if type(value) is list and len(value) > _UNSETTLED_ITEMS:
                settled = self._encode_start(name, value[:-_UNSETTLED_ITEMS])
                pieces += [settled, to_json(value[-_UNSETTLED_ITEMS:])[1:]]
            else:
                pieces.append(to_json(value))
        return b"".join([*pieces, b"}"])

    def prompt_size(self, prompt: object, measure: Callable[[], int]) -> int:
        if self._sized is None or self._sized[0] != prompt:
            self._sized = prompt, measure()
        return self._sized[1]

    def _encode_start(self, name: str, items: list[Any]) -> bytearray:
        """Return the JSON of a list that is left open after a comma."""
        known, raw = self._encoded.pop(name, ([], bytearray()))
        if not known or items[: len(known)] != known:
            known, raw = [], bytearray(b"[")
        if added := items[len(known) :]:
            raw += to_json(added)[1:-1] + b","
        self._encoded[name] = items, raw
        return raw


class MemoizedMessages(list[Message]):
    """A conversation's messages, with no file among them. A list made from them has no memo."""

    def __init__(self, messages: Iterable[Message], size: int, memo: RequestMemo) -> None:
        super().__init__(messages)
        self.size, self.memo = size, memo


def rendered(kind: Callable[[Model, Request], R], model: Model, request: Request, *also: Any) -> R:
    """Render the request's history. `also` is whatever else `kind` learns from the messages."""
    messages, form = request.messages, (kind, model, replace(request, messages=()), also)
    memo = messages.memo if isinstance(messages, MemoizedMessages) else RequestMemo()
    return memo.render(messages, form, lambda: kind(model, request))


def encoded(body: dict[str, Any], request: Request) -> bytes:
    messages = request.messages
    return messages.memo.encode(body) if isinstance(messages, MemoizedMessages) else to_json(body)


def _goes_on_from(earlier: list[Message], messages: list[Message]) -> bool:
    """Only a reply can follow what is rendered: other messages may be merged into the last."""
    if messages[: len(earlier)] != earlier:
        return False
    if len(messages) == len(earlier):
        return True
    first = messages[len(earlier)]
    return isinstance(first, AssistantMessage) and bool(first.calls or first.text.strip())
