"""The built-in `memory`: notes that a model keeps between sessions, stored in `ctx.kv`."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field

from agentserve.harness.tools.verbatim import VerbatimTool
from agentserve.sdk.context import Context
from agentserve.sdk.tools.decorator import Tool, ToolError, ToolOptions

PREFIX = "memory/"
MAX_NOTES = 200
MAX_NOTE_CHARS = 10_000

_PREVIEW_CHARS = 200
_ABOUT = (
    "Your notes, which last from one conversation to the next. {} List them when earlier facts or "
    "preferences could matter, and save what will be worth knowing later, one subject a note."
)


def _memory_tool(*, shared: bool) -> Tool:
    async def memory(
        ctx: Context,
        action: Literal["list", "read", "save", "delete"],
        name: Annotated[str, Field(max_length=100), "The note to read, save or delete."] = "",
        text: Annotated[
            str,
            Field(max_length=MAX_NOTE_CHARS),
            "For save: the whole note, which replaces one of that name. For list: words to find.",
        ] = "",
    ) -> Any:
        kv, name = ctx.kv.shared if shared else ctx.kv, name.strip()
        if action == "list":
            return _listed(await kv.list(PREFIX), text)
        if not name:
            raise ToolError(f"To {action} a note, give its name.")
        key = PREFIX + name
        if action == "delete":
            return "Deleted." if await kv.delete(key) else f"There is no note {name!r} any more."
        note = await kv.get(key)
        if action == "read":
            if note is None:
                raise ToolError(f"There is no note {name!r}. List the notes to see their names.")
            return note
        if not text.strip():
            raise ToolError("To save a note, give its text.")
        if note is None and len(await kv.list(PREFIX, limit=MAX_NOTES)) >= MAX_NOTES:
            raise ToolError(f"There are {MAX_NOTES} notes, the most allowed. Merge or delete some.")
        await kv.set(key, text)
        return "Saved."

    memory.__doc__ = _ABOUT.format(
        "Everyone who talks to you shares them, so keep nothing private there."
        if shared
        else "They are kept for the present user alone."
    )
    return VerbatimTool(memory, ToolOptions(idempotent=True, dry_run_safe=True), builtin=True)


def _listed(notes: dict[str, Any], words: str) -> dict[str, str] | str:
    found, wanted = {}, words.casefold().split()
    for key, note in notes.items():
        name = key.removeprefix(PREFIX)
        text = note if isinstance(note, str) else json.dumps(note, ensure_ascii=False)
        searched = f"{name} {text}".casefold()
        if not wanted or any(word in searched for word in wanted):
            cut = len(text) > _PREVIEW_CHARS
            found[name] = text[:_PREVIEW_CHARS] + "… [read it for the rest]" * cut
    return found or ("No note has any of those words." if notes else "There are no notes yet.")


MEMORY = _memory_tool(shared=False)
SHARED_MEMORY = _memory_tool(shared=True)
