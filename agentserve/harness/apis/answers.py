"""Turns an API's answer into a tool's result or error."""

import json
import re
from contextlib import suppress
from email.message import Message
from http.client import responses
from typing import Any

from agentserve.harness.apis.operations import is_json
from agentserve.harness.apis.transport import Answer
from agentserve.masking.maskers import Masker
from agentserve.sdk.files import File
from agentserve.sdk.tools.decorator import OutcomeUnknown, ToolError

DOUBT = "The call may or may not have taken effect. Check before repeating it."

_ERROR_CHARS = 2000
_TEXT = re.compile(r"^text/|[/+](json|x-ndjson|xml|yaml|javascript|x-www-form-urlencoded)$")
# A gateway sends these when it has lost the API's answer, and a 302 may follow a success.
_IN_DOUBT = (302, 502, 504)


def result_of(answer: Answer, masker: Masker, *, writes: bool, share_files: bool) -> Any:
    status, content = answer.status, answer.content
    if status >= 300 and not (writes and status == 303):
        raise _error(answer, masker, writes=writes)
    if content is None:
        if writes:
            return {"status": status, "note": "It was done. The answer is too large to show."}
        raise ToolError("The answer is too large. Ask for less, with a filter or a page size.")
    if not content or status == 303:
        place = answer.headers.get("location")
        return {"status": status} | ({"location": masker.mask(place)} if place else {})
    about = _about(answer)
    kind = about.get_content_type() if "content-type" in answer.headers else ""
    is_download = about.get_content_disposition() == "attachment" and not is_json(kind)
    if is_download or not (_TEXT.search(kind) or (not kind and b"\0" not in content)):
        name = about.get_filename() or answer.url.path.rpartition("/")[2]
        with suppress(ValueError):
            return File(content, name, kind, private=not share_files)
        return File(content, name, private=not share_files)
    text = _text(answer)
    if is_json(kind) or text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return masker.mask(json.loads(text))
    return masker.mask(text)


def _about(answer: Answer) -> Message:
    about = Message()
    for name in {"content-type", "content-disposition"}.intersection(answer.headers):
        about[name] = answer.headers[name]
    return about


def _text(answer: Answer) -> str:
    content = answer.content or b""
    with suppress(LookupError, ValueError):
        if charset := _about(answer).get_content_charset():
            return content.decode(charset, "replace").removeprefix("\ufeff")
    return content.decode(json.detect_encoding(content), "replace")


def _error(answer: Answer, masker: Masker, *, writes: bool) -> ToolError:
    status = answer.status
    said = f"The API answered HTTP {status} {responses.get(status, '')}".strip() + "."
    if status < 400 and (place := answer.headers.get("location")):
        said += f" It redirects to {place.partition('?')[0][:200]}, which was not followed."
    if wait := answer.headers.get("retry-after"):
        said += f" Retry-After: {wait[:40]}."
    # Masked before the cut, which could leave half a secret.
    body = " ".join(masker.mask(_text(answer)).split(None, _ERROR_CHARS))[:_ERROR_CHARS]
    if writes and status in _IN_DOUBT:
        return OutcomeUnknown(f"{said} {DOUBT} {body}".strip())
    return ToolError(f"{said} {body}".strip())
