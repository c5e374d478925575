"""The pages of `docs/`, in the order of its index. A page goes by its file's name."""

import posixpath
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it.token import Token

INDEX = "index"

_package = Path(__file__).parents[1]
# A wheel has the pages inside the package; a checkout has them beside it.
FOLDER = _package / "docs" if (_package / "docs").is_dir() else _package.parent / "docs"

_ENTRY = re.compile(r"^## (.+)$|^### (.+)$|\[([^\]]+)\]\(([\w/-]+)\.md\)", re.MULTILINE)
_LINKED_FILE = re.compile(r"(?<=\]\()(?:\.\./[\w./-]+|[\w/-]+\.(?:md|png))(?=[#)])")
_COMMENT = re.compile(r"^<!--.*-->\n", re.MULTILINE)


@dataclass(frozen=True)
class Section:
    page: "Page"
    heading: str
    anchor: str
    text: str


@dataclass(frozen=True)
class Page:
    name: str
    title: str
    folder: str = ""
    kind: str = ""
    """Tutorials, Guides or Reference."""
    group: str = ""

    @property
    def file(self) -> Path:
        return FOLDER / self.folder / f"{self.name}.md"

    @cached_property
    def text(self) -> str:
        """The Markdown, with its links written for the server, where no page is in a folder."""
        text = _COMMENT.sub("", self.file.read_text(encoding="utf-8"))
        return _LINKED_FILE.sub(self._without_folders, text)

    def _without_folders(self, link: re.Match[str]) -> str:
        path = posixpath.normpath(posixpath.join(self.folder, link[0]))
        is_page = path.endswith(".md") and not path.startswith("../")
        return posixpath.basename(path) if is_page else path

    @cached_property
    def topic(self) -> str:
        """The first sentence, as plain text."""
        from markdown_it import MarkdownIt

        tokens = MarkdownIt().parse(self.text)
        first = next(b for a, b in pairwise(tokens) if a.type == "paragraph_open")
        parts = (" " if c.type == "softbreak" else c.content for c in first.children or ())
        return re.split(r"(?<=\.) ", "".join(parts))[0].rstrip(":")

    @cached_property
    def sections(self) -> list[Section]:
        from markdown_it import MarkdownIt

        lines, found = self.text.split("\n"), headings(MarkdownIt().parse(self.text))
        spans = [token.map or [0, 0] for token, _, _ in found]
        ends = [start for start, _ in spans[1:]] + [len(lines)]
        return [
            Section(self, heading, anchor, "\n".join(lines[start:end]).strip())
            for (_, heading, anchor), (_, start), end in zip(found, spans, ends, strict=True)
        ]


@cache
def pages() -> dict[str, Page]:
    """Return every page by name. The index comes first, and gives the others' order."""
    index = Page(INDEX, "Manual")
    found, kind, group = {INDEX: index}, "", ""
    for heading, subheading, title, path in _ENTRY.findall(index.file.read_text(encoding="utf-8")):
        if heading or subheading:
            kind, group = heading or kind, subheading
        else:
            folder, name = posixpath.split(path)
            found[name] = Page(name, title, folder, kind, group)
    return found


def headings(tokens: list["Token"]) -> list[tuple["Token", str, str]]:
    """Return each heading's opening token, text and anchor. Anchors are spelled as on GitHub."""
    found, seen = [], Counter[str]()
    for position, token in enumerate(tokens):
        if token.type == "heading_open":
            text = "".join(child.content for child in tokens[position + 1].children or ())
            anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            found.append((token, text, f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor))
            seen[anchor] += 1
    return found
