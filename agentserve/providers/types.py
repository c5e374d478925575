"""The types of a model's request and reply, independent of any wire format."""

from asyncio import Future
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from agentserve.sdk.events import Action, FinishReason, Usage


@dataclass(frozen=True, slots=True)
class ModelFile:
    """An image or a PDF that the model is sent as it is. Its message's text names it."""

    id: str
    name: str
    media_type: str  # PNG, JPEG or PDF.
    size: int
    tokens: int  # An estimate.
    digest: str = ""  # Of the original.
    call_id: str | None = None  # Of the tool that gave it, unless a person did.
    text: str = ""  # What a model that takes no PDF reads instead. A scan has none.
    # A history holds no content. It is loaded for one request at a time.
    base64: str = field(default="", repr=False, compare=False)

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True, slots=True)
class Withheld:
    """A file that the model was not sent. With no `fault`, it was sent the file's text."""

    file_id: str
    code: str
    fault: str  # Reads on from the file's name.


@dataclass(frozen=True, slots=True)
class UserMessage:
    text: str
    files: tuple[ModelFile, ...] = ()


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    """An earlier reply. `native` is its `Reply.native`, back from storage."""

    text: str
    calls: Sequence[Action] = ()
    native: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    text: str
    is_error: bool = False
    files: tuple[ModelFile, ...] = ()


Message = UserMessage | AssistantMessage | ToolResult


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Quirks:
    """How a request must differ from the usual form for one server to take it."""

    short_ids: bool = False
    strict_roles: bool = False
    least_reasoning: str | None = None  # The `reasoning_content` of a reply that has none.
    signed_calls: bool = False
    stream_options: bool = True
    output: Literal["schema", "json", "prompt"] = "schema"
    max_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """Each call in `messages` is followed by its one result, in the order of the calls."""

    instructions: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    output_schema: dict[str, Any] | None = None
    quirks: Quirks = Quirks()


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str


@dataclass(frozen=True, slots=True)
class ReasoningDelta:
    text: str


@dataclass(frozen=True, slots=True)
class Discard:
    """The deltas so far are void, and another attempt follows."""


@dataclass(frozen=True, slots=True)
class Notice:
    """Why the reply is held up, in words for a person."""

    text: str


Part = TextDelta | ReasoningDelta | Discard | Notice
# Takes each part of a reply. If it returns a future for a delta, the stream is read on after that.
OnPart = Callable[[Part], "Future[None] | None"]


@dataclass(frozen=True, slots=True)
class Reply:
    """What a model wrote. `native` is JSON that lets its provider get its own blocks back."""

    model: str
    text: str
    calls: Sequence[Action]
    finish_reason: FinishReason
    usage: Usage
    cost_usd: float | None
    native: dict[str, Any] | None = None
    context_tokens: int | None = None  # The prompt and the reply, if `usage` covers more than that.
    stated_reason: str = ""  # The server's own word for why an unfinished reply ended.
    withheld: Sequence[Withheld] = ()

    @property
    def failure(self) -> "ModelError | None":
        match self.finish_reason:
            case "stop" | "tool_call":
                return None
            case "length":
                fix = "Ask for less at once, or raise the limit in the model's params."
                return ModelError("output_limit", f"{self.model} reached its output limit. {fix}")
            case "refusal":
                return ModelError(
                    "refused", f"{self.model} refused, or a filter stopped its reply."
                )
        reason = repr(self.stated_reason) if self.stated_reason else "a reason"
        message = f"{self.model} ended its reply with {reason}, which is not known as a success."
        return ModelError("model_error", message)


class ModelError(Exception):
    """No model answered. `code` and the message become the turn's failure.

    `window` is the context window, in tokens, that a `context_overflow` stated.
    """

    def __init__(self, code: str, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.window = window
