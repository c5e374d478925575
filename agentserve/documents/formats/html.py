"""Reads a web page as Markdown, which keeps its headings, tables and links."""

import copy
import re
from pathlib import Path
from typing import Any

import nh3
from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

from agentserve.documents.formats.sections import within_limit
from agentserve.documents.formats.text import decoded
from agentserve.documents.types import Document, Section

_UNSEEN = {"script", "noscript", "iframe", "style", "template", "svg"}
_KEPT = nh3.ALLOWED_TAGS | {"title", "section", "main", "address", "tfoot"}
_BARE_PIPE = re.compile(r"(?<!\\)\|")
_MOST_SPANNED = 1000


def read(path: Path) -> Document:
    content = path.read_bytes()
    declared = EncodingDetector.find_declared_encoding(content, is_html=True)
    # Browsers take both of these labels for Windows-1252, and pages count on that.
    html = decoded(content, "cp1252" if declared in ("iso-8859-1", "us-ascii") else declared)
    # nh3 parses as a browser does. Python's parser would put a cell inside one that is not closed.
    html = nh3.clean(html, tags=_KEPT, clean_content_tags=_UNSEEN)
    return Document("html", *within_limit([Section("", as_markdown(html))]))


def as_markdown(html: str) -> str:
    page = BeautifulSoup(html, "html.parser")
    for image in page("img"):
        image.replace_with(f"[picture: {alt}]" if (alt := image.get("alt")) else "[picture]")
    for title in page("title"):
        title.name = "p"
    for rows in reversed(page(["table", "thead", "tbody", "tfoot"])):
        _repeat_tall_cells(rows)
    converter = _Converter(
        heading_style="ATX",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
        sup_symbol="^",  # Ten squared would else be read as 102.
    )
    return converter.convert_soup(page).strip()


class _Converter(MarkdownConverter):
    def convert_td(self, el: Tag, text: str, parent_tags: Any) -> str:
        """A pipe in a cell, or a table inside it, must not start a new column."""
        return _BARE_PIPE.sub(r"\\|", f" {text.strip()}").replace("\n", " ") + " |" * _span(el)

    convert_th = convert_td


def _repeat_tall_cells(rows: Tag) -> None:
    """Markdown has no cell that spans rows, and without one the cells beside it would move left."""
    above: dict[
        int, tuple[Tag, int]
    ] = {}  # By column: a tall cell, and the last row that it fills.
    for number, row in enumerate(rows("tr", recursive=False)):
        own = row(["td", "th"], recursive=False)[::-1]
        above = {column: tall for column, tall in above.items() if tall[1] >= number}
        column, last = 0, max(above, default=-1)
        while own or column <= last:
            if column in above:
                cell = copy.copy(above[column][0])
            elif not own:
                cell = Tag(name="td")
            elif (height := _span(cell := own.pop(), "rowspan")) > 1:
                above[column] = cell, number + height - 1
            if last >= 0:
                row.append(cell)
            column += _span(cell)


def _span(cell: Tag, name: str = "colspan") -> int:
    given = str(cell.get(name, "")).strip()
    return min(max(int(given), 1), _MOST_SPANNED) if given.isdecimal() else 1
