"""AG-UI's `RunAgentInput`, and what of it the server takes."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field, StrictBool

from agentserve.sdk.files import File
from agentserve.web.errors import Refusal
from channels_app.protocols.ag_ui.client_tools import DeclaredTool
from channels_app.protocols.client_messages import ClientMessage, CopiedReply, file_from
from channels_app.protocols.reply_parts import HeldParts, is_models_own
from channels_app.protocols.views import CamelBody


class Source(CamelBody):
    type: str
    value: str = ""
    mime_type: str | None = None


class ContentPart(CamelBody):
    type: str
    text: str = ""
    source: Source | None = None
    metadata: Any = None

    def file(self, field: str) -> File:
        if not self.source or self.source.type not in ("data", "url"):
            raise Refusal("invalid_request", f"{field}.source: Send the file with the type data.")
        name = self.metadata.get("filename") if isinstance(self.metadata, dict) else None
        return file_from(f"{field}.source", self.source.value, name, self.source.mime_type)


class ToolCall(CamelBody):
    id: str


class RunMessage(CamelBody):
    id: str
    role: Literal["developer", "system", "user", "assistant", "tool", "activity", "reasoning"]
    content: str | list[ContentPart] | dict[str, Any] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str = ""
    error: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n\n".join(part.text for part in self.content if part.type == "text")
        return self.content if isinstance(self.content, str) else ""

    def files(self, field: str) -> list[File]:
        parts = enumerate(self.content if isinstance(self.content, list) else ())
        return [part.file(f"{field}.content.{n}") for n, part in parts if part.type != "text"]


class ContextEntry(CamelBody):
    description: str
    value: str


class ResumeEntry(CamelBody):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class Verdict(CamelBody):
    """The payload that resolves an interrupt."""

    approved: StrictBool
    edited_args: dict[str, Any] | None = None
    reason: str | None = Field(None, max_length=2000)


class RunInput(CamelBody):
    thread_id: str = Field(min_length=1, max_length=500)
    run_id: str = Field(max_length=500)
    messages: list[RunMessage]
    state: Any = None
    tools: list[DeclaredTool] | None = None
    context: list[ContextEntry] | None = None
    resume: list[ResumeEntry] | None = Field(None, max_length=100)

    @property
    def has_new_message(self) -> bool:
        """If not, the run goes on with the thread's latest turn."""
        spoken = [each for each in self.messages if each.role in ("user", "assistant", "tool")]
        return bool(spoken) and spoken[-1].role == "user"

    def held(self) -> HeldParts:
        held = HeldParts()
        for each in self.messages:
            held.chars[each.id] = len(each.text)
            held.calls.update(call.id for call in each.tool_calls or ())
            if each.role == "tool":
                held.results.add(each.tool_call_id)
        return held

    def said(self) -> Sequence[ClientMessage]:
        about = [f"{entry.description}: {entry.value}" for entry in self.context or ()]
        if self.state:
            about.append(f"The app's state: {json.dumps(self.state, ensure_ascii=False)}")
        said = [ClientMessage("system", text) for text in about]
        for place, each in enumerate(self.messages):
            match each.role:
                case "user":
                    files = each.files(f"messages.{place}")
                    said.append(ClientMessage("user", each.text, files, each.id))
                case "system" | "developer":
                    said.append(ClientMessage("system", each.text))
                case "assistant" if each.text and is_models_own(each.id, each.text):
                    said.append(CopiedReply("assistant", each.text))
                case "tool":
                    said.append(CopiedReply("tool", each.text))
        return said
