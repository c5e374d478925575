"""The values that events are made of, and the base of every event's data."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from agentserve.text.sanitize import Json, Text

FinishReason = Literal["stop", "tool_call", "length", "refusal", "other"]
ActionStatus = Literal["completed", "failed", "denied", "interrupted", "unknown"]
Decision = Literal["approve", "deny", "expire", "cancel"]


class Wire(BaseModel):
    """A value as the protocol spells it."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        defer_build=True,
    )


class Usage(Wire):
    """Token counts. `input_tokens` is the whole prompt, its cached part included."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: Self) -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
        )


class Action(Wire):
    """A tool call. `input` is the model's own text where that was not a JSON object."""

    call_id: str
    tool_name: Text
    input: Json


class ClientTool(Wire):
    """A tool that came with a message, and that the sender's own app runs."""

    name: str
    description: Text
    parameters: Json


class FileRef(Wire):
    """A stored file. `url` is a path on the server, and takes its session's credential."""

    id: str
    name: Text
    media_type: str
    size: int
    url: str


class Citation(Wire):
    """A passage that a citable tool returned, which the reply refers to as `[number]`."""

    number: int
    source: Text  # For the agent's documents, the path under `knowledge/`.
    title: Text
    page: int | None = None
    text: Text

    @property
    def place(self) -> str:
        return f"{self.source}, page {self.page}" if self.page else self.source


DATA_TYPES: dict[str, type["EventData"]] = {}


class EventData(Wire):
    """The `data` of one type of event."""

    type: ClassVar[str]

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        DATA_TYPES[cls.type] = cls

    def file_refs(self) -> Sequence[FileRef]:
        """The files that this event names, which stay for as long as it does."""
        return ()
