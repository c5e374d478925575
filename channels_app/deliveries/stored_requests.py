"""A request and its answer as JSON for a row, with no credential in either."""

import base64
import json
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import parse_qsl, urlencode

from django.http import HttpResponse

from agentserve.harness.calls.results import to_json
from agentserve.masking.maskers import mask
from agentserve.sdk.channels.requests import Fields, Headers, Request, Response
from channels_app.deliveries import rows
from channels_app.requests.bodies import decompressed

_CREDENTIAL = re.compile(
    r"auth(?!or(?!iz))|cookie|credential|hmac|jwt|passw|secret|signature|token|api.?key|\bsig\b",
    re.IGNORECASE,
)
_KEPT_ANSWER_BYTES = 2**20


def pack_request(request: Request, headers: Collection[str], query: Collection[str]) -> Any:
    """`headers` and `query` are the names that the channel's auth has read."""
    pairs = parse_qsl(request.query_string, keep_blank_values=True)
    headers = set(headers) - {"content-type"}  # Without it a form could not be read again.
    return {
        "method": request.method,
        "path": request.path,
        "query": urlencode([pair for pair in pairs if _harmless(pair[0], query)]),
        "headers": {
            name: mask(text) for name, text in request.headers.items() if _harmless(name, headers)
        },
        **_pack_bytes(request.body),
    }


def unpack_request(packed: dict[str, Any]) -> Request:
    request = Request(
        method=packed["method"],
        path=packed["path"],
        headers=Headers(packed["headers"]),
        query=Fields(dict(parse_qsl(packed["query"], keep_blank_values=True))),
        query_string=packed["query"],
        body=_unpack_bytes(packed),
    )
    return decompressed(request)  # The first release stored a body as it was sent.


def same_content(first: str, second: str) -> bool:
    """Whether two stored requests differ in their headers at most."""
    one, other = (json.loads(each) | {"headers": None} for each in (first, second))
    return bool(one == other)


def to_http(value: Any) -> HttpResponse:
    given = value if isinstance(value, Response) else None
    body = given.body if given else value
    if given and (body is None or isinstance(body, str | bytes)):
        kind = (
            "application/octet-stream" if isinstance(body, bytes) else "text/plain; charset=utf-8"
        )
        response = HttpResponse(body or b"", content_type=kind)
    else:
        response = HttpResponse(json.dumps(mask(to_json(body))), content_type="application/json")
    if given:
        response.status_code = given.status
        for name, text in given.headers.items():
            response[name] = text
    return response


def pack_answer(response: HttpResponse) -> str:
    if len(response.content) > _KEPT_ANSWER_BYTES:
        return ""
    headers = {name: text for name, text in response.items() if _harmless(name, ())}
    head = {"status": response.status_code, "headers": headers}
    text = mask(response.content.decode(errors="surrogateescape"), short=False)
    return rows.stored(head | _pack_bytes(text.encode(errors="surrogateescape")))


def unpack_answer(answer: str) -> HttpResponse:
    packed = json.loads(answer)
    return HttpResponse(_unpack_bytes(packed), status=packed["status"], headers=packed["headers"])


def _harmless(name: str, read_by_auth: Collection[str]) -> bool:
    return name not in read_by_auth and not _CREDENTIAL.search(name)


def _pack_bytes(raw: bytes) -> dict[str, str]:
    text = raw.decode(errors="surrogateescape")
    if re.search("[\x00\udc80-\udcff]", text):
        return {"base64": base64.b64encode(raw).decode()}
    return {"body": text}


def _unpack_bytes(packed: dict[str, Any]) -> bytes:
    return str(packed["body"]).encode() if "body" in packed else base64.b64decode(packed["base64"])
