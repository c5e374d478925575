"""The world outside the server: a file with one line for each time that a tool ran."""

import asyncio
import os
from pathlib import Path

from agentserve import Context


async def act(ctx: Context, tag: str, seconds: float, cents: int | None = None) -> str:
    """Take effect halfway, so that a kill may come before the effect or after it."""
    await asyncio.sleep(seconds / 2)
    amount = "" if cents is None else f"{tag}:cents {cents}\n"
    _record(f"{tag} {ctx.call_id}\n{amount}")
    await asyncio.sleep(seconds / 2)
    return tag


def _record(line: str) -> None:
    with Path(os.environ["TILL_LEDGER"]).open("a") as ledger:
        ledger.write(line)


# The crash test kills these processes.
if "TILL_LEDGER" in os.environ:
    with Path(os.environ["TILL_LEDGER"] + ".hosts").open("a") as hosts:
        hosts.write(f"{os.getpid()}\n")
