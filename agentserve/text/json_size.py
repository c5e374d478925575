"""Limits the number of values in JSON before it is parsed.

The body limit is not enough: `[],` is three bytes to send and about 150 to hold and check.
"""

import json

_NOT_MARKS = bytes(set(range(256)) - set(b'",[{'))
_CHUNK = 2**16


class JsonTooLarge(Exception):
    pass


def check_value_count(raw: bytes, limit: int) -> None:
    if len(raw) > limit and count_values(raw) > limit:
        raise JsonTooLarge(f"The JSON has more than {limit:,} values. Send less.")


def count_values(raw: bytes) -> int:
    """Exact for valid JSON: a value is the whole, the first in its container, or after a comma."""
    # The parser reads UTF-16 and UTF-32 too, where a byte of any character can look like a quote.
    if not (encoding := json.detect_encoding(raw)).startswith("utf-8"):
        raw = raw.decode(encoding, "replace").encode()
    plain = raw.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, b" \t\r\n")
    marks = plain.replace(b"[]", b"0").replace(b"{}", b"0").translate(None, _NOT_MARKS)
    marks = marks.replace(b'""', b"")
    count, in_string = 1, 0
    for start in range(0, len(marks), _CHUNK):
        pieces = marks[start : start + _CHUNK].split(b'"')
        count += sum(map(len, pieces[in_string::2]))
        in_string = (in_string + len(pieces) - 1) % 2
    return count
