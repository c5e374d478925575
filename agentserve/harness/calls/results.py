"""Turns what a tool returned into JSON of a size that a model can take."""

import asyncio
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from agentserve.harness.workspace.writes import write_files
from agentserve.masking import maskers
from agentserve.sdk.context import Context
from agentserve.sdk.files import File
from agentserve.sdk.principals import PEER, is_end_user
from agentserve.text.sanitize import clean

T = TypeVar("T")

OUTPUT_FOLDER = "tool-output"

# About what takes a few milliseconds to clean, mask and encode.
_LARGE_CHARS = 500_000
_CHARS_A_VALUE = 100
# A call that waited for approval has a copy of the workspace, which is named after the call too.
_SESSION_ID = re.compile(r"ses_[0-9a-f]+(\.call_[0-9a-f]+)?")


def is_large(value: Any) -> bool:
    """A guess that takes little time, however large the value is."""
    left, waiting = _LARGE_CHARS, [value]
    while waiting and left > 0:
        item = waiting.pop()
        if isinstance(item, str | bytes):
            left -= len(item)
        elif isinstance(item, Mapping | list | tuple | set | frozenset):
            left -= len(item) * _CHARS_A_VALUE
            if left > 0:
                waiting += item.values() if isinstance(item, Mapping) else item
        elif isinstance(item, Iterator):
            return True
        elif not isinstance(item, int | float | None):
            slots = getattr(type(item), "__dataclass_fields__", ())
            waiting.append(
                getattr(item, "__dict__", None) or [getattr(item, name, None) for name in slots]
            )
    return left <= 0


async def off_loop(function: Callable[[Any], T], value: Any) -> T:
    """Work on a large value in a thread, so that other calls go on meanwhile."""
    return await asyncio.to_thread(function, value) if is_large(value) else function(value)


def to_json(value: Any, take_file: Callable[[File], Any] | None = None) -> Any:
    """A storable JSON value, with null for NaN and infinity. Raises if there is none."""

    def other(found: object) -> Any:
        if take_file and isinstance(found, File):
            return take_file(found)
        return to_jsonable_python(found)  # It raises, in pydantic's own words.

    if type(value) is not str:
        text = json.dumps(to_jsonable_python(clean(value), fallback=other))
        value = json.loads(text, parse_constant=lambda _: None)
        if "\\u0000" not in text and "\\ud" not in text:
            return value
    return clean(value)


async def fit(output: Any, ctx: Context, max_output: int) -> Any:
    """The output itself, or its start and the workspace file that holds all of it."""
    if max_output == sys.maxsize:
        return output
    text = output if isinstance(output, str) else await off_loop(_dumps, output)
    if len(text) <= max_output:
        return output
    try:
        path = await asyncio.to_thread(_save, output, ctx)
        rest = f"All of it is in the workspace file {path}" if path else "The rest is not kept"
    except (OSError, ValueError):
        ctx.log.exception("Could not save a long tool output")
        rest = "The rest could not be saved"
    return f"{text[:max_output]}\n\n[Cut at {max_output} of {len(text)} characters. {rest}]"


def _dumps(output: Any) -> str:
    return json.dumps(output, ensure_ascii=False)


def _save(output: Any, ctx: Context) -> str | None:
    if _other_users_could_read(ctx):
        return None
    stem = OUTPUT_FOLDER + "/" + re.sub(r"[^A-Za-z0-9_-]", "_", ctx.call_id)
    if isinstance(output, str):
        path, text = f"{stem}.txt", output
    else:
        # Indented, so that `read` and `grep` have lines to work with.
        path, text = f"{stem}.json", json.dumps(output, ensure_ascii=False, indent=1)
    if maskers.mask(text) != text:
        # Only a built-in tool gets here, with a caller's own text. A host has no state root.
        from agentserve.harness.workspace.file_masker import mark_files

        mark_files(maskers.current(), {path: text})
    write_files(ctx.workspace, {path: text})
    return path


def _other_users_could_read(ctx: Context) -> bool:
    """A session's own workspace is named after it. Any other is a `workspace_dir`."""
    sender = ctx.session.sender or ""
    is_users_turn = is_end_user(sender) or sender.startswith(PEER)
    return is_users_turn and not _SESSION_ID.fullmatch(ctx.workspace.name)
