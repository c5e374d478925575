"""Reads a Word document as Markdown, with its tables, notes, headers and footers."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import mammoth

from agentserve.documents.formats.docx.simplify import simplified
from agentserve.documents.formats.html import as_markdown
from agentserve.documents.formats.sections import within_limit
from agentserve.documents.types import Document, Section, Unreadable

# Struck-out text and comments change what a contract means.
_STYLES = "comment-reference => sup\nstrike => del"
_MARGIN = re.compile(r"word/(header|footer)\d*\.xml").fullmatch


def read(path: Path) -> Document:
    with zipfile.ZipFile(path) as archive:
        converted = mammoth.convert_to_html(
            simplified(archive),
            style_map=_STYLES,
            include_embedded_style_map=False,
            convert_image=mammoth.images.img_element(lambda image: {}),
        )
    text = "\n\n".join([as_markdown(converted.value), *_margins(path)])
    if "[picture]" in text and not text.replace("[picture]", "").strip():
        raise Unreadable("empty", "has pictures and no text. Send the pictures as image files.")
    return Document("docx", *within_limit([Section("", text)]))


def _margins(path: Path) -> list[str]:
    """mammoth leaves these out, and a letter has its sender and its reference in them."""
    found = []
    with zipfile.ZipFile(path) as archive:
        for part in filter(None, map(_MARGIN, archive.namelist())):
            paragraphs = ElementTree.fromstring(archive.read(part[0])).iterfind(".//{*}p")
            lines = ("".join(t.text or "" for t in p.iterfind(".//{*}t")) for p in paragraphs)
            if text := "\n".join(filter(str.strip, lines)):
                found.append(f"[Page {part[1]}]\n{text}")
    return list(dict.fromkeys(found))
