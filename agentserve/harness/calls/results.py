"""Turns what a tool returned into JSON of a size that a model can take."""

import asyncio
import json
import re
from typing import Any

from pydantic_core import to_jsonable_python

from agentserve.harness.workspace.writes import write_files
from agentserve.masking import maskers
from agentserve.sdk.context import Context
from agentserve.text.sanitize import clean

OUTPUT_FOLDER = "tool-output"


def to_json(value: Any) -> Any:
    """A storable JSON value, with null for NaN and infinity. Raises if there is none."""
    if type(value) is not str:
        text = json.dumps(to_jsonable_python(clean(value)))
        value = json.loads(text, parse_constant=lambda _: None)
    return clean(value)


async def fit(output: Any, ctx: Context, max_output: int) -> Any:
    """The output itself, or its start and the workspace file that holds all of it."""
    text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
    if len(text) <= max_output:
        return output
    try:
        rest = f"All of it is in the workspace file {await asyncio.to_thread(_save, output, ctx)}"
    except (OSError, ValueError):
        ctx.log.exception("Could not save a long tool output")
        rest = "The rest could not be saved"
    return f"{text[:max_output]}\n\n[Cut at {max_output} of {len(text)} characters. {rest}]"


def _save(output: Any, ctx: Context) -> str:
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
