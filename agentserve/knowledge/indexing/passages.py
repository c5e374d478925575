"""Cuts a document into passages, at its pages, headings, paragraphs and sentences."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from agentserve.documents.types import Document, Section

# In UTF-8, since bytes follow a model's tokens across scripts better than characters do.
MOST_BYTES = 2000

_MOST_TITLE_CHARS = 200
_MOST_HEADER_BYTES = 500
_TABLES = (".csv", ".tsv")
_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_FRONT_MATTER = re.compile(r"---\n(\w+:.{0,2000}?)\n---\n", re.DOTALL)
_TITLE = re.compile(r"^title:(.+)", re.MULTILINE)
# From the best place for a cut to the worst. Each matches nothing, so no text is lost.
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"(?<=\n\n)", r"(?<=[.!?]\s)|(?<=[\u3002\uff01\uff1f])", r"(?<=\n)", r"(?<= )")
]


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    section: str = ""
    page: int | None = None


def title_of(document: Document, source: str) -> str:
    """The title that the document opens with, or else its file's name."""
    text = "" if _is_laid_out(document, source) else document.sections[0].text[:5000].lstrip()
    if front := _FRONT_MATTER.match(text):
        if named := _TITLE.search(front[1]):
            return named[1].strip(" \"'")[:_MOST_TITLE_CHARS]
        text = text[front.end() :].lstrip()
    heading = _HEADING.match(text)
    return _label(heading) if heading and heading[1] == "#" else PurePosixPath(source).stem


def pieces_of(document: Document, source: str) -> Iterator[Piece]:
    title = title_of(document, source)
    for number, part in enumerate(document.sections, 1):
        if document.format == "pdf":
            yield from (Piece(text, page=number) for text in _cut(part.text))
        elif _is_laid_out(document, source):
            yield from _rows(part)
        else:
            for headings, body in _by_heading(part.text):
                section = " > ".join(each for each in headings if each != title)
                yield from (Piece(text, section) for text in _cut(body))


def with_context(title: str, section: str, text: str) -> str:
    """What is indexed of a passage. Its own words often leave out what it is about."""
    return "\n".join(filter(None, (title, section, text)))


def _is_laid_out(document: Document, source: str) -> bool:
    return document.format in ("pdf", "xlsx") or source.lower().endswith(_TABLES)


def _label(heading: re.Match[str]) -> str:
    return heading[2].strip("#*_ \t")[:_MOST_TITLE_CHARS]


def _by_heading(text: str) -> Iterator[tuple[list[str], str]]:
    """A heading with no text of its own stays with the next that has some."""
    above: dict[int, str] = {}
    lines: list[str] = []
    has_body = in_code = False
    if front := _FRONT_MATTER.match(text):
        lines, text = [front[0]], text[front.end() :]
    for line in text.splitlines(keepends=True):
        in_code ^= line.startswith(("```", "~~~"))
        if heading := not in_code and _HEADING.match(line):
            if has_body:
                yield list(above.values()), "".join(lines)
                lines, has_body = [], False
            level = len(heading[1])
            above = {n: name for n, name in above.items() if n < level} | {level: _label(heading)}
        else:
            has_body |= not line.isspace()
        lines.append(line)
    yield list(above.values()), "".join(lines)


def _rows(table: Section) -> Iterator[Piece]:
    """Each passage of a table repeats the first row, which says what the cells mean."""
    header, _, rows = table.text.strip().partition("\n")
    if not rows or _size(header) > _MOST_HEADER_BYTES:
        header, rows = "", table.text
    for text in _cut(rows, MOST_BYTES - _size(header) - 1, _BREAKS[2:]):
        yield Piece(f"{header}\n{text}".lstrip(), table.label)


def _cut(text: str, most: int = MOST_BYTES, breaks: list[re.Pattern[str]] = _BREAKS) -> list[str]:
    """The parts come out about equal, so that the last is no scrap."""
    if not (text := text.strip()):
        return []
    aim = _size(text) / math.ceil(_size(text) / most)
    parts, size = [""], 0
    for unit in _units(text, most, breaks):
        if size >= aim or size + _size(unit) > most:
            parts.append("")
            size = 0
        parts[-1] += unit
        size += _size(unit)
    return [part.strip() for part in parts if part.strip()]


def _units(text: str, most: int, breaks: list[re.Pattern[str]]) -> Iterator[str]:
    if _size(text) <= most // 2:
        yield text
    elif breaks:
        for part in breaks[0].split(text):
            yield from _units(part, most, breaks[1:])
    else:
        step = most // 8
        yield from (text[at : at + step] for at in range(0, len(text), step))


def _size(text: str) -> int:
    return len(text.encode())
