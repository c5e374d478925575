"""A request's body as its sender meant it: decompressed, and within the server's limits."""

import zlib
from dataclasses import replace

from agentserve.config import get_config
from agentserve.sdk.channels.requests import Headers, Request
from agentserve.web.errors import Refusal

_ENCODINGS = ("gzip", "x-gzip", "deflate")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_CHUNK = 2**16
# A gzip body may be several joined. Empty ones take time and never reach the size limit.
_MOST_MEMBERS = 1024


def decompressed(request: Request) -> Request:
    """The headers then describe the new body, so that a stored copy is not decompressed again."""
    headers, body = dict(request.headers), request.body
    encoding = headers.get("content-encoding", "").strip().lower()
    if body and encoding in _ENCODINGS:
        try:
            body = _inflate(body)
        except zlib.error as error:
            message = f"Content-Encoding: The body is not valid {encoding} ({error})."
            raise Refusal("invalid_request", message) from None
        del headers["content-encoding"]
        headers["content-length"] = str(len(body))
    # New in any case: a header that has been read before the auth would pass for a credential.
    return replace(request, body=body, headers=Headers(headers))


def _inflate(raw: bytes) -> bytes:
    limit = get_config().max_body_bytes
    body, stream, members = bytearray(), zlib.decompressobj(_GZIP_OR_ZLIB), 1
    for start in range(0, len(raw), _CHUNK):
        pending = raw[start : start + _CHUNK]
        while pending:
            if stream.eof:
                stream, members = zlib.decompressobj(_GZIP_OR_ZLIB), members + 1
            if members > _MOST_MEMBERS:
                raise zlib.error(f"it has more than {_MOST_MEMBERS:,} members")
            body += stream.decompress(pending, limit + 1 - len(body))
            if len(body) > limit:
                message = f"Decompressed, the body is larger than {limit:,} bytes. Send less."
                raise Refusal("too_large", message)
            pending = stream.unused_data
    if not stream.eof:
        raise zlib.error("it is cut short")
    return bytes(body)
