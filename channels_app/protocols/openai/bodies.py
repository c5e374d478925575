"""The two APIs' requests: what is read from them, and what is refused."""

import json
from typing import Any, Literal

from pydantic import Field

from agentserve.sdk.files import File
from agentserve.web.errors import Refusal
from agentserve.web.json import unfit
from channels_app.protocols.client_messages import ClientMessage, file_from
from channels_app.protocols.views import ClientBody

_OWN_TOOLS = "The agent chooses among its own tools. Use auto or none"
_NO_PROBABILITIES = "An agent's reply has no token probabilities"
_LOGPROBS = "message.output_text.logprobs"
# For each field that cannot be honoured: the values that ask for nothing, and why others fail.
_REFUSED: dict[str, tuple[tuple[Any, ...], str]] = {
    "n": ((1,), "An agent gives one reply, since each would run its tools again"),
    "stop": (([], ""), "An agent's reply cannot be cut at a sequence"),
    "logprobs": ((False,), _NO_PROBABILITIES),
    "top_logprobs": ((0,), _NO_PROBABILITIES),
    "logit_bias": (({},), _NO_PROBABILITIES),
    "audio": ((), "An agent replies in text"),
    "modalities": (([], ["text"]), "An agent replies in text"),
    "tool_choice": (("auto", "none"), _OWN_TOOLS),
    "function_call": (("auto", "none"), _OWN_TOOLS),
    "max_tool_calls": ((), "The agent's own limits decide how many calls it makes"),
    "web_search_options": ((), "The agent has only its own tools"),
    "conversation": ((), "Go on with previous_response_id instead"),
    "prompt": ((), "The server has no stored prompts. Send the text as input"),
}


def refusal(field: str, why: str) -> Refusal:
    return unfit([{"field": field, "message": why}])


def refuse_unsupported(body: dict[str, Any]) -> None:
    for field, (harmless, why) in _REFUSED.items():
        if (value := body.get(field)) is not None and value not in harmless:
            raise refusal(field, why)
    if isinstance(include := body.get("include"), list) and _LOGPROBS in include:
        raise refusal("include", _NO_PROBABILITIES)


def refuse_tools(body: dict[str, Any]) -> None:
    """A program that offers tools counts on their being called, unless it also says `none`."""
    for field, choice in (("tools", "tool_choice"), ("functions", "function_call")):
        if body.get(field) and body.get(choice) != "none":
            why = "The agent runs only its own tools. Leave these out, or add them to the agent"
            raise refusal(field, why)


class Image(ClientBody):
    url: str


class Document(ClientBody):
    filename: str | None = None
    file_data: str | None = None


class Part(Document):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: Image | str | None = None
    file: Document | None = None

    def as_file(self, field: str) -> File:
        document = self.file or self
        data = self.image_url.url if isinstance(self.image_url, Image) else self.image_url
        if self.type not in ("image_url", "input_image", "file", "input_file"):
            raise refusal(field, f"A part of the type {self.type[:50]!r} is not supported")
        if not (data := data or document.file_data):
            raise refusal(field, "Send the file itself as a data URL, and not its id or address")
        return file_from(field, data, document.filename)


class Item(ClientBody):
    """A message, or in the Responses API another kind of input."""

    type: str | None = None
    role: Literal["system", "developer", "user", "assistant", "tool", "function"] | None = None
    content: str | list[Part] | None = None
    refusal: str | None = None
    output: Any = None
    approval_request_id: str = ""
    approve: bool | None = Field(None, strict=True)
    reason: str | None = Field(None, max_length=10_000)

    def as_message(self, field: str) -> ClientMessage | None:
        """A client's copy of a call says nothing that its result does not, and is left out."""
        if self.type == "item_reference":
            raise refusal(field, "Send the item itself, or go on with previous_response_id")
        if self.type == "function_call_output":
            text = self.output if isinstance(self.output, str) else json.dumps(self.output)
            return ClientMessage("tool", text)
        if self.type not in (None, "message"):
            return None
        if self.role is None:
            raise refusal(f"{field}.role", "Field required")
        texts, files = [self.content] if isinstance(self.content, str) else [], []
        for place, part in enumerate(self.content if isinstance(self.content, list) else ()):
            if part.type in ("text", "input_text", "output_text", "refusal"):
                texts.append(part.text or part.refusal or "")
            else:
                files.append(part.as_file(f"{field}.content.{place}"))
        text = "\n\n".join(texts) or self.refusal or ""
        if self.role in ("system", "developer"):
            return ClientMessage("system", text)
        return ClientMessage("tool" if self.role == "function" else self.role, text, files)


class Schema(ClientBody):
    shape: dict[str, Any] | None = Field(None, alias="schema")


class Format(Schema):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Schema | None = None

    def wanted(self, field: str) -> dict[str, Any] | None:
        if self.type != "json_schema":
            return {"type": "object"} if self.type == "json_object" else None
        if (shape := (self.json_schema or self).shape) is None:
            raise refusal(field, "It has no schema")
        return shape


class Request(ClientBody):
    stream: bool | None = None
    user: str | None = None
    safety_identifier: str | None = None
    metadata: dict[str, Any] | None = None
    tool_choice: Any = None
    function_call: Any = None


class StreamOptions(ClientBody):
    include_usage: bool | None = None


class CompletionRequest(Request):
    messages: list[Item]
    stream_options: StreamOptions | None = None
    response_format: Format | None = None


class TextOptions(ClientBody):
    format: Format | None = None


class ResponseRequest(Request):
    input: str | list[Item] | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    text: TextOptions | None = None
    background: bool | None = None
    store: bool | None = None

    @property
    def items(self) -> list[Item]:
        if isinstance(self.input, str):
            return [Item.model_validate({"role": "user", "content": self.input})]
        return self.input or []


class ResponseQuery(ClientBody):
    stream: bool = False
    starting_after: int = -1


def messages_of(field: str, items: list[Item]) -> list[ClientMessage]:
    read = (item.as_message(f"{field}.{place}") for place, item in enumerate(items))
    return [message for message in read if message]
