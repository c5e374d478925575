"""What the AI SDK's chat transport posts, and what of it the server takes."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import Field, StrictBool

from agentserve.web.errors import Refusal
from channels_app.protocols.client_messages import ClientMessage, CopiedReply, file_from
from channels_app.protocols.reply_parts import HeldParts, is_models_own
from channels_app.protocols.views import CamelBody

METADATA_KEY = "agentserve"
"""Under this key of its `providerMetadata`, a text part has the id that the client drops."""

_FINAL_STATES = ("output-available", "output-error", "output-denied")


class Verdict(CamelBody):
    id: str
    approved: StrictBool | None = None
    reason: str | None = Field(None, max_length=2000)


class Part(CamelBody):
    type: str
    text: str = ""
    url: str = ""
    media_type: str | None = None
    filename: str | None = None
    source_id: str = ""
    tool_call_id: str = ""
    state: str = ""
    approval: Verdict | None = None
    provider_metadata: dict[str, dict[str, Any]] | None = None

    @property
    def text_id(self) -> str:
        return str((self.provider_metadata or {}).get(METADATA_KEY, {}).get("id", ""))


class UiMessage(CamelBody):
    id: str = ""
    role: Literal["system", "user", "assistant"]
    parts: list[Part]

    def verdicts(self) -> Iterator[Verdict]:
        """Only the decision is read. The input that runs is the one that the server holds."""
        for part in self.parts:
            verdict = part.approval if part.state == "approval-responded" else None
            if verdict and verdict.approved is not None:
                yield verdict

    def said(self, field: str) -> ClientMessage:
        texts = [part for part in self.parts if part.type == "text"]
        if self.role == "assistant":
            gone = {part.text_id for part in texts if not is_models_own(part.text_id, part.text)}
            own = [part.text for part in texts if part.text_id not in gone]
            return CopiedReply("assistant", "\n\n".join(own))
        files = []
        for place, part in enumerate(self.parts):
            if part.type == "file":
                where = f"{field}.parts.{place}.url"
                files.append(file_from(where, part.url, part.filename, part.media_type))
            elif part.type != "text" and not part.type.startswith("data-"):
                why = "A user's message may have text and file parts."
                raise Refusal("invalid_request", f"{field}.parts.{place}.type: {why}")
        return ClientMessage(self.role, "\n\n".join(part.text for part in texts), files, self.id)


def held_in(messages: Iterable[UiMessage]) -> HeldParts:
    held = HeldParts()
    for part in (part for message in messages for part in message.parts):
        held.chars[part.text_id] += len(part.text)
        held.calls.add(part.tool_call_id)
        held.links.add(part.source_id or part.url)
        if part.state in _FINAL_STATES:
            held.results.add(part.tool_call_id)
    return held


class ChatRequest(CamelBody):
    id: str = Field(min_length=1, max_length=500)
    messages: list[UiMessage] = []
    message: UiMessage | None = None
    """In place of `messages`, from a transport that sends only the latest one."""
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    system: str | None = None
    tools: dict[str, Any] | list[Any] | None = None

    @property
    def given(self) -> list[UiMessage]:
        if self.tools:
            why = "The agent runs its own tools. Use AG-UI for tools that run in the browser."
            raise Refusal("invalid_request", f"tools: {why}")
        if bool(self.messages) == bool(self.message):
            raise Refusal("invalid_request", "messages: Send either these or one `message`.")
        return [self.message] if self.message else self.messages

    def continued(self) -> UiMessage | None:
        """Return the reply that the client will add this request's answer to, if there is one."""
        if self.trigger == "regenerate-message":
            return None
        named = next((each for each in self.given if each.id == self.message_id), self.given[-1])
        return named if named.role == "assistant" else None

    def said(self) -> list[ClientMessage]:
        messages = [
            each.said("message" if self.message else f"messages.{place}")
            for place, each in enumerate(self.given)
        ]
        return [ClientMessage("system", self.system), *messages] if self.system else messages
