"""A file that comes with a message, or that a tool returns."""

import base64
import copy
import mimetypes
import os
import re
import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic_core import CoreSchema, core_schema

UNKNOWN_TYPE = "application/octet-stream"

_MAX_NAME_BYTES = 200
_MEDIA_TYPE = re.compile(r"[a-z0-9][\w.+-]{0,49}/[a-z0-9][\w.+-]{0,99}", re.ASCII)
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}
_OFFICE = "application/vnd.openxmlformats-officedocument"
_MORE_TYPES = {
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".md": "text/markdown",
    ".webp": "image/webp",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}

_DATA_URL = re.compile(r"data:([^,]{0,200});base64,")
JSON_SCHEMA = {
    "type": "object",
    "properties": {
        "data": {"contentEncoding": "base64", "type": "string"},
        "mediaType": {"type": "string"},
        "name": {"type": "string"},
    },
    "required": ["data"],
    "additionalProperties": False,
}


class File:
    """Bytes with a name and a media type. A path is read at once, so it may be a temporary file.

    A tool's `private` file is for the model and for staff. It emits no `file.created`.
    """

    __slots__ = ("data", "media_type", "name", "private")

    def __init__(
        self,
        content: bytes | bytearray | memoryview | str | os.PathLike[str],
        name: str | None = None,
        media_type: str | None = None,
        *,
        private: bool = False,
    ) -> None:
        if isinstance(content, str | os.PathLike):
            self.data, name = _read(Path(content)), name or Path(content).name
        elif isinstance(content, bytes | bytearray | memoryview):
            self.data = bytes(content)
        else:
            raise TypeError(f"File takes bytes or a path, not {type(content).__name__}.")
        name = plain_name(name or "")
        self.media_type = _media_type(self.data, name, media_type or "")
        self.name = name or f"file{_known_types().guess_extension(self.media_type) or ''}"
        self.private = private

    @property
    def size(self) -> int:
        return len(self.data)

    def as_json(self) -> dict[str, str]:
        """The form that `attachments` takes in the API."""
        data = base64.b64encode(self.data).decode()
        return {"name": self.name, "mediaType": self.media_type, "data": data}

    @classmethod
    def from_json(cls, given: object) -> "File":
        """It never reads a path, so it is safe for what a caller has sent."""
        if not (isinstance(given, dict) and isinstance(data := given.get("data"), str)):
            raise ValueError("It must be an object with name, mediaType and data in base64")
        if unknown := sorted(map(str, given.keys() - {"name", "mediaType", "data"})):
            raise ValueError(f"Unknown field {unknown[0][:50]!r}; use name, mediaType and data")
        name, media_type = given.get("name"), given.get("mediaType")
        if not (isinstance(name, str | None) and isinstance(media_type, str | None)):
            raise ValueError("Its name and its mediaType must be text")
        if url := _DATA_URL.match(data):
            data, media_type = data[url.end() :], media_type or url[1]
        return cls(_decoded(data), name, media_type)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda given: given if isinstance(given, File) else cls.from_json(given)
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, Any]:
        return copy.deepcopy(JSON_SCHEMA)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and all(
            getattr(self, name) == getattr(other, name) for name in self.__slots__
        )

    def __hash__(self) -> int:
        return hash((self.name, self.data))

    def __repr__(self) -> str:
        return f"File({self.size:,} bytes, name={self.name!r}, media_type={self.media_type!r})"


def plain_name(name: str) -> str:
    """A name that is safe to save under: no folders, and nothing that hides its real ending."""
    last = re.split(r"[/\\]", name[-2000:])[-1]
    shown = "".join(c for c in last if unicodedata.category(c) not in ("Cc", "Cf", "Cs"))
    path = PurePosixPath(unicodedata.normalize("NFC", shown).strip())
    if not path.name.strip("."):
        return ""
    if len(path.name.encode()) <= _MAX_NAME_BYTES:
        return path.name
    suffix = path.suffix[:12]
    room = _MAX_NAME_BYTES - len(suffix.encode())
    return path.stem.encode()[:room].decode(errors="ignore") + suffix


def _decoded(data: str) -> bytes:
    """It takes both alphabets, with or without line breaks and padding."""
    try:
        with suppress(ValueError):
            return base64.b64decode(data, validate=True)
        bare = data.encode("ascii").translate(None, b" \t\r\n")
        return base64.b64decode(bare + b"=" * (-len(bare) % 4), b"-_", validate=True)
    except ValueError:
        raise ValueError("Its data is not base64") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        if len(str(path)) > _MAX_NAME_BYTES or "\n" in str(path):
            error.filename = str(path)[:_MAX_NAME_BYTES]
            error.strerror = f"{error.strerror} (File takes a str as a path, so encode() text)"
        raise


def _media_type(data: bytes, name: str, given: str) -> str:
    """The content comes first, because a provider refuses a picture that has the wrong type."""
    given = given.partition(";")[0].strip().lower()
    if given and not _MEDIA_TYPE.fullmatch(given):
        raise ValueError(f"{given[:60]!r} is no media type. One looks like image/png")
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return media_type
    if given and given != UNKNOWN_TYPE:
        return given
    suffix = PurePosixPath(name).suffix.lower()
    return _known_types().types_map[True].get(suffix, UNKNOWN_TYPE)


@cache
def _known_types() -> mimetypes.MimeTypes:
    """Python's own table and not the machine's, so that every node gives the same answer."""
    types = mimetypes.MimeTypes()
    for suffix, media_type in _MORE_TYPES.items():
        types.add_type(media_type, suffix)
    return types
