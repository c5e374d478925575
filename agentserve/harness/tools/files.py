"""The built-in `read` and `edit`."""

import io
import re
from collections.abc import Iterator
from typing import Annotated, BinaryIO

from pydantic import Field

from agentserve.documents import signatures
from agentserve.harness.workspace import file_masker
from agentserve.harness.workspace.safe_open import open_file
from agentserve.harness.workspace.visibility import VisibleFiles, open_regular, reporting
from agentserve.harness.workspace.writes import path_fault, replace_file
from agentserve.masking import maskers
from agentserve.sdk.context import Context
from agentserve.sdk.files import File
from agentserve.sdk.tools.decorator import Tool, ToolError
from agentserve.text.text_files import ENCODING

PAGE_CHARS = 40_000
PAGE_LINES = 2000
PIECE_CHARS = 1_000_000
MAX_EDIT_BYTES = 10 * 1024 * 1024
MAX_DOCUMENT_BYTES = 20 * 1024 * 1024

Position = Annotated[int, Field(ge=1)]


class FileTool(Tool):
    """Masks its own output, file by file, since a caller's file must come back as it was sent."""

    masking = "itself"


def pieces(file: BinaryIO, view: VisibleFiles) -> Iterator[tuple[int, int, str]]:
    """Yield line number, column and text. A huge line comes in pieces, so memory stays bounded."""
    number = column = 1
    with io.TextIOWrapper(file, encoding=ENCODING, errors="replace") as text:
        while piece := text.readline(PIECE_CHARS):
            view.seconds_left()
            yield number, column, piece.removesuffix("\n")
            number, column = (number + 1, 1) if piece[-1] == "\n" else (number, column + len(piece))


def read(
    ctx: Context,
    path: str,
    offset: Annotated[Position, "First line."] = 1,
    limit: Annotated[Position, "Most lines."] = PAGE_LINES,
    column: Annotated[Position, "Where to start in a very long first line."] = 1,
) -> str | File:
    """Read a file in the workspace: text, an image, a PDF, DOCX or XLSX.

    Each line of a text file comes after its number and a tab.
    """
    with reporting(path):
        view = VisibleFiles.of(ctx)
        return _as_file(view, path) or read_page(view, path, offset, limit, column)


def _as_file(view: VisibleFiles, path: str) -> File | None:
    """The server reads these as it does an attachment. They are not sent to the user."""
    if not (target := view.locate(path)).is_file():
        return None
    with open_file(target) as file:
        start = file.read(signatures.START_BYTES)
        is_office = target.suffix.lower() in (".docx", ".xlsx") and b"\0" in start
        if not (is_office or signatures.is_image(start) or signatures.is_pdf(start)):
            return None
        content = start + file.read(MAX_DOCUMENT_BYTES)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise ToolError(f"{path} is too large to read: the limit is {MAX_DOCUMENT_BYTES} bytes.")
    return File(content, target.name, private=True)


def read_page(
    view: VisibleFiles, path: str, offset: int, limit: int = PAGE_LINES, column: int = 1
) -> str:
    shown: dict[int, str] = {}
    remaining = PAGE_CHARS
    number = 0
    more = ""
    with open_regular(view.locate(path), path) as file:
        masker = file_masker.FileMasker(maskers.current(), file)
        for number, start, piece in pieces(file, view):
            if number < offset:
                continue
            text = masker.mask(piece)  # Before the cut, which could leave half a secret.
            if number == offset and column > start:
                text, start = text[column - start :], column
            if number > offset and (number >= offset + limit or len(text) > remaining):
                more = f"offset={number}"
                break
            if number not in shown:
                shown[number] = f"{number}\t"
            shown[number] += text[:remaining]
            if len(text) > remaining:
                more = f"offset={number} column={start + remaining}"
                break
            remaining -= len(text) + (len(f"{number}\t\n") if number > offset else 0)
    if not number:
        return f"{path} is empty."
    if not shown:
        raise ToolError(f"offset {offset} is past the end: {path} has {number} lines.")
    return "\n".join(shown.values()) + (f"\n[More follows. Continue with {more}]" if more else "")


def edit(
    ctx: Context,
    path: str,
    new_text: str,
    old_text: Annotated[str, "Exact text to replace. Leave out to write the whole file."] = "",
    replace_all: bool = False,
) -> str:
    """Create a text file in the workspace, or replace text in one."""
    with reporting(path):
        view, masker = VisibleFiles.of(ctx), maskers.current()
        target = view.locate(path)
        if not old_text and not target.exists():
            if fault := path_fault(view.name(target)):
                raise ToolError(f"{path} {fault}.")
            file_masker.mark_files(masker, {view.name(target): new_text})
            replace_file(target, new_text.encode())
            return f"Created {path}."
        with open_regular(target, path) as file:
            content = file.read(MAX_EDIT_BYTES + 1)
            hides = file_masker.has_secret(masker, content)
            hides = hides and not file_masker.FileMasker(masker, file).is_verbatim
        if len(content) > MAX_EDIT_BYTES:
            raise ToolError(f"{path} is too large to edit: the limit is {MAX_EDIT_BYTES} bytes.")
        # Working on bytes leaves the rest of the file as it was, whatever its encoding.
        ending = b"\r\n" if content.count(b"\r\n") * 2 > content.count(b"\n") else b"\n"
        new = ending.join(_lines(new_text))
        if not old_text:
            if hides and new.count(b"[secret ") > content.count(b"[secret "):
                raise ToolError(
                    f"{path} holds a secret, which this would overwrite with its [secret NAME] "
                    "label. Use old_text to change the text around it."
                )
            file_masker.mark(masker, new)
            replace_file(target, new)
            return f"Replaced the whole of {path}."
        kept = re.split(rb"\r?\n".join(map(re.escape, _lines(old_text))), content)
        count = len(kept) - 1
        if not count:
            raise ToolError(f"old_text is not in {path}. Read the file and copy the text exactly.")
        if count > 1 and not replace_all:
            raise ToolError(
                f"old_text is in {path} {count} times. Give more of the text, or set replace_all."
            )
        if sum(map(len, kept)) + count * len(new) > MAX_EDIT_BYTES:
            raise ToolError(f"The edit would make {path} larger than {MAX_EDIT_BYTES} bytes.")
        edited = new.join(kept)
        if not hides:
            file_masker.mark(masker, edited)
        replace_file(target, edited)
        return f"Replaced {count} {'match' if count == 1 else 'matches'} in {path}."


def _lines(text: str) -> list[bytes]:
    return re.split(rb"\r?\n", text.encode())
