"""The forms in which a secret's value may turn up, and the short values that are no secret."""

import base64
import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

# A shorter value is part of ordinary words and numbers, so it is masked only as a whole word.
SUBSTRING_CHARS = 8
# A shorter value is a whole word in almost any text.
MIN_CHARS = 4

# A key file is often printed line by line. Its short lines, such as `}`, say nothing.
_MIN_LINE_CHARS = 32
_SETTING_VALUE = re.compile(
    r"true|false|none|null|enabled?|disable|auto|default|always|never|json|text|utf-8|https?"
    r"|debug|info|warn|warning|error|trace|prod|stage|staging|test|testing|local|live|sandbox"
    r"|main|master|latest|empty|dummy|unused",
    re.IGNORECASE,
)
_SMALL_NUMBER = re.compile(r"-?[0-9]{1,5}|v?[0-9]*(\.[0-9]+)+")
_CREDENTIAL_NAME = re.compile(r"(pass|password|passwd|pwd?|pin|otp|code|key|token|secret)(_?\d+)?$")
_SETTING_NAME = re.compile(
    r"(^|_)(port|host|region|env|environment|mode|level|version|locale|lang|timeout|limit|size)$"
)


def is_setting(name: str, value: str) -> bool:
    """Whether a short value is a switch, a port or the like, which would be noise to mask."""
    if len(value) < MIN_CHARS or _SETTING_VALUE.fullmatch(value):
        return True
    if _CREDENTIAL_NAME.search(name.lower()):
        return False
    return bool(_SMALL_NUMBER.fullmatch(value) or _SETTING_NAME.search(name.lower()))


def word_forms(value: str) -> Iterator[str]:
    """The forms of a short value. A part of its base64 would be too short to tell from chance."""
    yield from (value, json.dumps(value)[1:-1], repr(value)[1:-1])
    yield from (quote(value), quote(value, safe=""), quote_plus(value))
    yield base64.b64encode(value.encode()).decode()


def forms(value: str) -> Iterator[str]:
    yield value
    yield from (s for line in value.splitlines() if len(s := line.strip()) >= _MIN_LINE_CHARS)
    for escaped in (
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        json.dumps(value)[1:-1].replace("/", "\\/"),
        repr(value)[1:-1],
        repr(value + '"')[1:-2],  # Beside a double quote, a single one is escaped.
        repr(value.encode())[2:-1],
    ):
        yield escaped
        yield json.dumps(escaped)[1:-1]
    for quoted in (quote(value), quote(value, safe=""), quote_plus(value)):
        yield quoted
        yield re.sub("%..", lambda code: code[0].lower(), quoted)
    raw = value.encode()
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        yield encode(raw).decode().rstrip("=")
        # Inside longer data, as in Basic authentication: the characters that it alone decides.
        for before, skipped in enumerate((0, 2, 3)):
            yield encode(bytes(before) + raw)[skipped : (before + len(raw)) * 4 // 3].decode()
