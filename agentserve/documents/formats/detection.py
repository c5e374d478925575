"""Chooses the reader for a file, and turns whatever goes wrong in it into a cause."""

import zipfile
from importlib import import_module
from pathlib import Path, PurePosixPath

from agentserve.documents import signatures
from agentserve.documents.types import MAX_MEMORY_MB, Document, Picture, Unreadable

_READABLE = "Send an image, a PDF, DOCX, XLSX, or CSV, HTML or text saved as UTF-8."
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_MAX_UNPACKED_MB = 500
_BINARY_SUFFIXES = {
    *(".pdf", ".docx", ".xlsx", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".heic", ".avif"),
    *(".bmp", ".tif", ".tiff"),
}
_BINARY_TYPES = {"application/pdf", "image/png", "image/jpeg", "image/gif", "image/webp"}


def read(path: Path, name: str, media_type: str) -> Picture | Document:
    try:
        # Each reader imports its own library, and a file pays only for the one that it needs.
        reader = import_module(f"{__package__}.{_reader_for(path, name, media_type)}")
        result: Picture | Document = reader.read(path)
    except (Unreadable, ImportError):
        raise
    except MemoryError:
        fault = f"needs more than {MAX_MEMORY_MB:,} MB of memory to read. Send a smaller part."
        raise Unreadable("too_large", fault) from None
    except Exception:  # A library may raise anything at a file that breaks its format.
        raise Unreadable("broken", "is damaged or incomplete. Save it again.") from None
    if isinstance(result, Document) and result.format != "pdf" and not result.has_text:
        raise Unreadable("empty", "has no text in it.")
    return result


def _reader_for(path: Path, name: str, media_type: str) -> str:
    with path.open("rb") as file:
        start = file.read(signatures.START_BYTES)
    suffix, media_type = PurePosixPath(name.lower()).suffix, media_type.partition(";")[0]
    if not start:
        raise Unreadable("empty", "is empty.")
    if signatures.is_image(start):
        return "images"
    if signatures.is_pdf(start):
        return "pdf"
    if start.startswith(b"PK\3\4"):
        return _reader_for_archive(path)
    if start.startswith(_OLD_OFFICE):
        # Office puts a DOCX or XLSX that has a password inside its older format.
        if "EncryptedPackage".encode("utf-16-le") in path.read_bytes():
            raise Unreadable("encrypted", "is protected by a password. Send a copy without one.")
        raise Unreadable("unsupported", "is in an old Office format. Save it as DOCX, XLSX or PDF.")
    if suffix in _BINARY_SUFFIXES or media_type in _BINARY_TYPES:
        raise Unreadable("broken", "is damaged, or is not what its name says. Save it again.")
    if media_type.startswith(("audio/", "video/")):
        raise unsupported()
    is_html = suffix in (".html", ".htm", ".xhtml") or media_type == "text/html"
    return "html" if is_html else "text"


def _reader_for_archive(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    folders = {member.filename.partition("/")[0] for member in members}
    names = {member.filename for member in members}
    if "[Content_Types].xml" not in names or not folders & {"word", "xl"}:
        raise unsupported()
    if "xl/workbook.bin" in names:
        raise Unreadable("unsupported", "is a binary workbook. Save it as XLSX.")
    if sum(member.file_size for member in members) > _MAX_UNPACKED_MB * 2**20:
        fault = f"unpacks to more than {_MAX_UNPACKED_MB} MB. Send a smaller part of it."
        raise Unreadable("too_large", fault)
    return "docx" if "word" in folders else "xlsx"


def unsupported() -> Unreadable:
    return Unreadable("unsupported", f"is a kind of file that cannot be read. {_READABLE}")
