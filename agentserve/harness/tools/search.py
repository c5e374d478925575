"""The built-in `ls`, `glob` and `grep`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from agentserve.harness.tools.files import PAGE_CHARS, Position, pieces
from agentserve.harness.tools.patterns import compile_glob, compile_regex
from agentserve.harness.workspace.file_masker import FileMasker, shown_path
from agentserve.harness.workspace.visibility import VisibleFiles, open_regular, reporting
from agentserve.masking import maskers
from agentserve.sdk.context import Context
from agentserve.sdk.tools.decorator import ToolError

PAGE_ROWS = 200
MATCH_CHARS = 400

Offset = Annotated[Position, "First result."]


def ls(ctx: Context, path: str = ".", offset: Offset = 1) -> str:
    """List a folder in the workspace. Folders end with a slash."""
    with reporting(path):
        view = VisibleFiles.of(ctx)
        rows = (_describe(*entry) for entry in view.entries(view.locate(path)))
        return _page(rows, offset, "The folder is empty.")


def glob(ctx: Context, pattern: str, path: str = ".", offset: Offset = 1) -> str:
    """Find files under a workspace folder by a pattern such as **/*.py."""
    if pattern.startswith("/") or ".." in pattern.split("/"):
        raise ToolError("The pattern must be relative, with no '..'. Give the folder as path.")
    with reporting(path):
        view = VisibleFiles.of(ctx)
        found = _matching(view, view.locate(path), pattern)
        rows = (_shown(view.name(each)) for each, _ in found)
        return _page(rows, offset, "No files match.")


def grep(
    ctx: Context,
    pattern: Annotated[str, "A Python regular expression."],
    path: Annotated[str, "A file or a folder."] = ".",
    glob: Annotated[str, "Only files that match, such as *.py."] = "",
    ignore_case: bool = False,
    offset: Offset = 1,
) -> str:
    """Search the lines of text files in the workspace. Gives path:line:text."""
    wanted = compile_regex(pattern, ignore_case=ignore_case)
    skipped = 0

    def search(name: str, real: Path) -> Iterator[str]:
        with open_regular(real, name) as file:
            masker = FileMasker(maskers.current(), file)
            for number, _, text in pieces(file, view):
                if match := wanted.search(text, timeout=view.seconds_left(), concurrent=True):
                    # Masked before the cut, which could leave half a secret.
                    at = len(masker.mask(text[: match.start()]))
                    yield f"{_shown(name)}:{number}:{_excerpt(masker.mask(text), at)}"

    def search_folder(top: Path) -> Iterator[str]:
        nonlocal skipped
        for found, real in _matching(view, top, glob if "/" in glob else f"**/{glob or '*'}"):
            try:
                yield from search(view.name(found), real)
            except (ToolError, PermissionError, FileNotFoundError):
                skipped += 1

    with reporting(path):
        view = VisibleFiles.of(ctx)
        top = view.locate(path)
        rows = search_folder(top) if top.is_dir() else search(view.name(top), top)
        page = _page(rows, offset, "No matches.")
    return f"{page}\n[Binary or unreadable files skipped: {skipped}]" if skipped else page


def _matching(view: VisibleFiles, top: Path, pattern: str) -> Iterator[tuple[Path, Path]]:
    wanted = compile_glob(pattern)
    for path, real in view.files(top):
        name = path.relative_to(top).as_posix()
        if wanted.fullmatch(name, timeout=view.seconds_left(), concurrent=True):
            yield path, real


def _shown(name: str) -> str:
    return shown_path(maskers.current(), name)


def _describe(path: Path, real: Path) -> str:
    name = _shown(path.name)
    if real.is_dir():
        return f"{name}/"
    return f"{name}\t{real.stat().st_size} bytes" if real.is_file() else name


def _excerpt(line: str, at: int) -> str:
    if len(line) <= MATCH_CHARS:
        return line
    start = max(0, at - MATCH_CHARS // 4)
    return f"[from column {start + 1}] {line[start : start + MATCH_CHARS]}"


def _page(rows: Iterable[str], offset: int, nothing: str) -> str:
    page: list[str] = []
    size = number = 0
    try:
        for number, row in enumerate(rows, 1):
            if number < offset:
                continue
            size += len(row) + 1
            if len(page) == PAGE_ROWS or size > PAGE_CHARS:
                page.append(f"[More follows. Continue with offset={number}]")
                break
            page.append(row)
    except TimeoutError:
        notice = "The search ran out of time. Use a simpler pattern or a narrower path."
        if not page:
            raise ToolError(notice) from None
        page.append(f"[{notice}]")
    if number and not page:
        raise ToolError(f"offset {offset} is past the end: there are {number} results.")
    return "\n".join(page) or nothing
