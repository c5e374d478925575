"""A turn as the chunks of one UI message."""

import mimetypes
import re
from collections.abc import Iterator
from typing import Any

from agentserve.sdk import events
from agentserve.web.errors import Refusal
from channels_app.protocols.ai_sdk.bodies import METADATA_KEY
from channels_app.protocols.reply_parts import NOTE, HeldParts, ReplyParts, TextKind, error_text
from channels_app.protocols.turn_events import Ending, Waiting
from channels_app.protocols.turn_stream import Reading, frame
from sessions.actions.send import Sent
from sessions.attachments.links import link_to

_MESSAGE_ID = re.compile(r"(turn_\w{1,60})-([0-9]{1,9})", re.ASCII)
_MOST_DELIVERED = 10_000

_delivered: dict[tuple[str, str, str], None] = {}


def message_id(sent: Sent) -> str:
    """The answer to a question goes on in the same turn, but gets a reply of its own."""
    return f"{sent.turn_id}-{sent.start_index}"


def sent_for(session_id: str, message: str) -> Sent | None:
    found = _MESSAGE_ID.fullmatch(message)
    return Sent(session_id, found[1], int(found[2])) if found else None


def was_delivered(reading: Reading) -> bool:
    """Whether this process has streamed the reply to its end. If in doubt, it is sent again."""
    return _delivery(reading) in _delivered


def _delivery(reading: Reading) -> tuple[str, str, str]:
    return reading.sent.session_id, message_id(reading.sent), reading.last_turn_id


def _chunk(type: str, **fields: Any) -> str:
    return frame({"type": type, **fields})


class MessageChunks(ReplyParts):
    headers = {"x-vercel-ai-ui-message-stream": "v1"}

    def __init__(
        self, reading: Reading, held: HeldParts, origin: str, *, resets_steps: bool
    ) -> None:
        super().__init__(held, origin)
        self.reading, self.sent = reading, reading.sent
        self.resets_steps = resets_steps  # Version 6 fails on the chunk that does it.
        self._open_step: str | None = None

    def begin(self) -> Iterator[str]:
        ids = {"sessionId": self.sent.session_id, "turnId": self.sent.turn_id}
        metadata = ids | {"status": "streaming"}
        yield _chunk("start", messageId=message_id(self.sent), messageMetadata=metadata)

    def start_text(self, kind: TextKind, text_id: str) -> Iterator[str]:
        yield from self._enter_step()
        marked = {METADATA_KEY: {"id": text_id}}
        yield _chunk(f"{kind}-start", id=text_id, providerMetadata=marked)

    def add_text(self, kind: TextKind, text_id: str, delta: str) -> Iterator[str]:
        yield _chunk(f"{kind}-delta", id=text_id, delta=delta)

    def end_text(self, kind: TextKind, text_id: str) -> Iterator[str]:
        yield _chunk(f"{kind}-end", id=text_id)

    def withdraw(self, message_id: str) -> Iterator[str]:
        if self.resets_steps and self._open_step == message_id and not self.held.chars[message_id]:
            yield from self.close()
            yield _chunk("reset-step")
        else:
            yield from super().withdraw(message_id)

    def call_frames(self, call_id: str, tool_name: str, input: Any) -> Iterator[str]:
        yield from self._enter_step()
        call = {"toolCallId": call_id, "toolName": tool_name, "input": input}
        yield _chunk("tool-input-available", **call, providerExecuted=True)

    def result_frames(self, result: events.ActionResult) -> Iterator[str]:
        if result.status == "denied":
            yield _chunk("tool-output-denied", toolCallId=result.call_id)
        elif result.is_error:
            yield _chunk(
                "tool-output-error", toolCallId=result.call_id, errorText=error_text(result)
            )
        else:
            yield _chunk("tool-output-available", toolCallId=result.call_id, output=result.output)

    def file(self, made: events.FileCreated) -> Iterator[str]:
        if (url := self.origin + link_to(made)) not in self.held.links:
            named = {METADATA_KEY: {"filename": made.name}}
            yield _chunk("file", url=url, mediaType=made.media_type, providerMetadata=named)

    def end(self, ending: Ending) -> Iterator[str]:
        yield from self.close_all()
        match ending:
            case events.TurnCompleted():
                yield from self.citations(ending)
                output = {} if ending.output is None else {"output": ending.output}
                yield from self._finish("stop", status="completed", **output)
            case Waiting() if ending.requests:
                yield from self.citations(ending.completed) if ending.completed else ()
                yield from self._requests(ending)
                yield from self._finish("tool-calls", status="waiting")
            case Waiting():
                yield from self._fail("not_found", "This chat has no such reply.")
            case events.TurnFailed():
                yield from self._fail(ending.code, ending.message)
            case Refusal():
                yield from self._fail(ending.code, str(ending))
        if isinstance(ending, events.TurnCompleted | events.TurnFailed):
            _delivered[_delivery(self.reading)] = None
            if len(_delivered) > _MOST_DELIVERED:
                del _delivered[next(iter(_delivered))]
        yield "data: [DONE]\n\n"

    def _requests(self, waiting: Waiting) -> Iterator[str]:
        """The client posts by itself when its last step has decisions and no other open call.

        So the calls to decide get a step of their own. If there are none, an empty step keeps the
        client from posting a decision again and again while the turn waits for someone else.
        """
        offered = []
        for ask in waiting.requests:
            is_here = ask.call_id in self.asked and ask.call_id in waiting.decidable
            if isinstance(ask, events.ApprovalRequested) and is_here:
                offered.append(ask)
            else:
                yield from self.in_words(ask)
        if not offered or any(ask.call_id not in self.held.calls for ask in offered):
            self.step = NOTE
            yield from self._enter_step()
        for ask in offered:
            yield from self.call(ask.call_id, ask.tool_name, ask.input)
            ids = {"approvalId": ask.call_id, "toolCallId": ask.call_id}
            about = {"summary": ask.summary, "expiresAt": ask.expires_at.isoformat()}
            yield _chunk("tool-approval-request", **ids, approvalDescriptor=about)

    def citations(self, completed: events.TurnCompleted) -> Iterator[str]:
        for cited in completed.citations:
            if str(cited.number) not in self.held.links:
                self.held.links.add(str(cited.number))
                yield _chunk(
                    "source-document",
                    sourceId=str(cited.number),
                    mediaType=mimetypes.guess_type(cited.source)[0] or "text/plain",
                    title=cited.title,
                    filename=cited.source,
                    providerMetadata={METADATA_KEY: {"page": cited.page, "text": cited.text}},
                )

    def _enter_step(self) -> Iterator[str]:
        if self._open_step != self.step:
            if self._open_step is not None:
                yield _chunk("finish-step")
            self._open_step = self.step
            yield _chunk("start-step")

    def _finish(self, reason: str, **metadata: Any) -> Iterator[str]:
        if self._open_step is not None:
            yield _chunk("finish-step")
        yield _chunk("finish", finishReason=reason, messageMetadata=metadata)

    def _fail(self, code: str, message: str) -> Iterator[str]:
        """The client reads nothing after an error, and forgets it when it stores the message."""
        yield _chunk("message-metadata", messageMetadata={"status": "failed", "code": code})
        yield _chunk("error", errorText=message)
