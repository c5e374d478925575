"""Makes a pull request's diff from its list of files, for when GitHub refuses to give it whole."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

MAX_CHARS = 5_000_000

File = Mapping[str, Any]


def diff_of(files: Sequence[File], total: int) -> str:
    """`total` is the number of changed files, of which GitHub lists at most 3,000."""
    sections, remaining, missing = [], MAX_CHARS, max(total - len(files), 0)
    for file in files:
        patch = file.get("patch") or ""
        if patch and len(patch) <= remaining:
            remaining -= len(patch)
            sections.append(f"{_heading(file)}{_sides(file)}{patch}\n")
        elif file["status"] == "renamed" and not file["changes"]:
            sections.append(_heading(file))
        else:
            missing += 1
            sections.append(f"{_heading(file)}Not shown: it is binary, empty or too large.\n")
    notice = f"This diff is incomplete: it lacks the changes to {missing:,} of {total:,} files.\n"
    return "".join([notice, *sections] if missing else sections)


def _names(file: File) -> tuple[str, str]:
    return file.get("previous_filename") or file["filename"], file["filename"]


def _heading(file: File) -> str:
    old, new = _names(file)
    heading = f"diff --git {_quoted(f'a/{old}')} {_quoted(f'b/{new}')}\n"
    if file["status"] == "renamed":
        heading += f"rename from {_quoted(old)}\nrename to {_quoted(new)}\n"
    return heading


def _sides(file: File) -> str:
    old, new = _names(file)
    before = "/dev/null" if file["status"] == "added" else _quoted(f"a/{old}")
    after = "/dev/null" if file["status"] == "removed" else _quoted(f"b/{new}")
    return f"--- {before}\n+++ {after}\n"


def _quoted(path: str) -> str:
    """A line break in a name could otherwise pass for a line of the diff."""
    return path if path.isprintable() and '"' not in path else json.dumps(path)
