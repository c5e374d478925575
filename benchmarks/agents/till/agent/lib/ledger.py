"""The world outside the server: a file with one line for each time that a tool ran."""

import asyncio
import os
from pathlib import Path

from agentserve import Context

_AGENT = Path(__file__).parents[2].name


async def act(ctx: Context, tag: str, seconds: float, cents: int | None = None) -> str:
    """Take effect halfway, so that a kill may come before the effect or after it."""
    _report(f"began {seconds}")
    await asyncio.sleep(seconds / 2)
    amount = "" if cents is None else f"{tag}:cents {cents}\n"
    user = f"{tag}:user {ctx.user.id}\n" if ctx.user else ""
    _append(os.environ["TILL_LEDGER"], f"{tag} {ctx.call_id}\n{amount}{user}")
    await asyncio.sleep(seconds / 2)
    _report("ended 0")
    return tag


def _report(what: str) -> None:
    """The crash test learns from this which processes to kill, and what each was doing."""
    if path := os.environ.get("TILL_HOSTS"):
        _append(path, f"{os.getpid()} {_AGENT} {what}\n")


def _append(path: str, lines: str) -> None:
    with Path(path).open("a") as file:
        file.write(lines)


_report("loading 0")
