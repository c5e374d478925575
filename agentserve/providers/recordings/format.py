"""The schema of a recording's JSON file, and how it is read and written."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from agentserve.providers.types import Withheld
from agentserve.sdk.events import FinishReason, Usage
from agentserve.text.error_hints import explain

FORMAT = 1


class RecordingModel(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class RecordedCall(RecordingModel):
    """`session` is that of the subagent which the call started."""

    tool: str
    input: Any
    session: "RecordedSession | None" = None


class RecordedReply(RecordingModel):
    model: str
    text: str = ""
    calls: list[RecordedCall] = []
    finish_reason: FinishReason = "stop"
    usage: Usage = Usage()
    context_tokens: int | None = None
    withheld: list[Withheld] = []


class Overflow(RecordingModel):
    """The one refusal that an agent gets over, by summarising."""

    message: str
    window: int | None = None


class RecordedRequest(RecordingModel):
    """`sent` has what is new since the session's last request. A date in it needs `recorded_at`."""

    sent: dict[str, Any]
    recorded_at: datetime | None = None
    context_window: int | None = None
    reply: RecordedReply | None = None
    overflow: Overflow | None = None

    @model_validator(mode="after")
    def _has_outcome(self) -> "RecordedRequest":
        if not (self.reply or self.overflow):
            raise ValueError("it has no reply")
        return self


class RecordedSession(RecordingModel):
    """The requests of one session, in order."""

    steps: list[RecordedRequest] = []

    def count(self) -> int:
        calls = (call for step in self.steps if step.reply for call in step.reply.calls)
        return len(self.steps) + sum(call.session.count() for call in calls if call.session)


class RecordedAttempt(RecordingModel):
    """One attempt at the case."""

    sessions: list[RecordedSession] = []
    judge: list[RecordedSession] = []


class Recording(RecordingModel):
    format: Literal[1]
    takes: list[RecordedAttempt] = Field(min_length=1)


class BadRecording(Exception):
    pass


def read_recording(path: Path) -> Recording:
    try:
        value = json.loads(path.read_bytes())
        if isinstance(value, dict) and value.get("format", FORMAT) != FORMAT:
            raise BadRecording(f"is in format {value['format']}, and this release reads {FORMAT}")
        return Recording.model_validate(value)
    except FileNotFoundError:
        raise BadRecording("does not exist") from None
    except OSError as error:
        raise BadRecording(f"cannot be read: {error.strerror}") from None
    except ValidationError as invalid:
        raise BadRecording(f"is not a recording: {explain(invalid.errors()[0])}") from None
    except (ValueError, RecursionError) as error:
        raise BadRecording(f"is not JSON: {error}") from None


def recording_bytes(takes: list[RecordedAttempt]) -> bytes:
    recording = Recording(format=1, takes=takes)
    return json.dumps(recording.plain(), indent=2, ensure_ascii=False).encode() + b"\n"
