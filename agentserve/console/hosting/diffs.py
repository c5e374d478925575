"""Lays a unified diff out as numbered rows, with the changed words of a line marked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from agentserve.console.display import visible
from agentserve.deployments.history import FileDiff

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_WORD = re.compile(r"\w+|\W")
_LONG_FILES = ("agent/knowledge/", "agent/apis/", "evals/", "fixtures/")
_KINDS = {"+": "added", "-": "removed", " ": "same"}


@dataclass
class Row:
    kind: str
    text: str = ""
    old: int | None = None
    new: int | None = None
    changed: slice | None = None

    @property
    def html(self) -> SafeString:
        if self.changed is None:
            return _shown(self.text)
        parts = (slice(self.changed.start), self.changed, slice(self.changed.stop, None))
        return format_html("{}<b>{}</b>{}", *(_shown(self.text[part]) for part in parts))


def laid_out(files: list[FileDiff]) -> list[dict[str, object]]:
    """The context of `changed_files.html`. A whole new document would bury the other changes."""
    return [
        {
            "path": visible(file.path),
            "diff": file,
            "rows": rows(file.text),
            "folded": file.change != "changed" and file.path.startswith(_LONG_FILES),
        }
        for file in files
    ]


def rows(unified: str) -> list[Row]:
    numbered = list(_numbered(unified))
    runs = [list(run) for _, run in groupby(numbered, lambda row: row.kind)]
    for before, after in pairwise(runs):
        if (before[0].kind, after[0].kind, len(before)) == ("removed", "added", len(after)):
            for was, now in zip(before, after, strict=True):
                _mark(was, now)
    return numbered


def _numbered(unified: str) -> Iterator[Row]:
    started, old, new = False, 0, 0
    for line in unified.split("\n"):
        if hunk := _HUNK.match(line):
            if started:
                yield Row("gap")
            started, old, new = True, int(hunk[1]), int(hunk[2])
        elif started and (kind := _KINDS.get(line[:1])):
            in_old, in_new = kind != "added", kind != "removed"
            yield Row(kind, line[1:], old if in_old else None, new if in_new else None)
            old, new = old + in_old, new + in_new


def _mark(was: Row, now: Row) -> None:
    """Instructions have a paragraph to a line, in which one changed word is hard to find."""
    start = _shared(_WORD.findall(was.text), _WORD.findall(now.text))
    end = _shared(_WORD.findall(was.text[start:])[::-1], _WORD.findall(now.text[start:])[::-1])
    for row in (was, now):
        row.changed = slice(start, len(row.text) - end)


def _shared(first: list[str], second: list[str]) -> int:
    same = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return sum(len(word) for word, _ in same)


def _shown(text: str) -> SafeString:
    return mark_safe("\t".join(map(visible, text.split("\t"))))
