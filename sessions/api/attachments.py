"""Reads a message's body with its files, as JSON with base64 or as a multipart form."""

import hashlib
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, PlainSerializer
from rest_framework.request import Request

from agentserve.sdk.files import File
from agentserve.web.errors import Refusal
from agentserve.web.json import Body, parse_json, read_body, read_fields
from agentserve.web.multipart import as_file, read_form
from sessions.attachments import uploads

Shape = TypeVar("Shape", bound=Body)

_WHOLE_BODY = "json"


def _counted(given: Any) -> Any:
    if isinstance(given, list):
        uploads.check_count(len(given))
    return given


def _fingerprints(files: list[File]) -> list[list[str]]:
    """A body is dumped only to tell a repeat of it from another message."""
    return [[file.name, file.media_type, hashlib.sha256(file.data).hexdigest()] for file in files]


Attachments = Annotated[
    list[File],
    BeforeValidator(_counted),
    PlainSerializer(_fingerprints),
    # Left out of a dump when absent, so that an idempotency key's content is what it was.
    Field(description="Files for the agent to read.", exclude_if=lambda files: not files),
]


def read_message(shape: type[Shape], request: Request) -> Shape:
    """A form has files under any name, and each other field as text or all of them in `json`."""
    if not request.content_type.lower().startswith("multipart/form-data"):
        return read_body(shape, request.body)
    texts, files = _read_form(request)
    fields = parse_json(texts.pop(_WHOLE_BODY, b"{}"))
    if not isinstance(fields, dict):
        raise Refusal("invalid_request", f"{_WHOLE_BODY}: It must be a JSON object.")
    fields |= {name: _field(name, value) for name, value in texts.items()}
    if files and isinstance(listed := fields.get("attachments", []), list):
        fields["attachments"] = [*listed, *files]
    return read_fields(shape, fields)


def _read_form(request: Request) -> tuple[dict[str, bytes], list[File]]:
    fields, parts = read_form(request.META["CONTENT_TYPE"], request.body)
    texts = {name: str(fields[name]).encode("latin-1") for name in fields}
    if whole := parts.pop(_WHOLE_BODY, None):
        texts[_WHOLE_BODY] = whole[0].read()
    if texts.get("attachments") == b"":  # A browser sends this for a picker that has no file.
        del texts["attachments"]
    return texts, [as_file(each, each.read()) for name in parts for each in parts.getlist(name)]


def _field(name: str, value: bytes) -> Any:
    """A field that does not take text is written as JSON."""
    try:
        text = value.decode("utf-8-sig")
    except UnicodeDecodeError:
        why = "It is not UTF-8 text. If it is a file, give its part a filename."
        raise Refusal("invalid_request", f"{name[:100]}: {why}") from None
    if name not in ("message", "answer", "title", "continuationToken"):
        with suppress(Refusal):
            return parse_json(value)
    return text
