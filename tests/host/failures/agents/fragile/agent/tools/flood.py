import asyncio
import os

from agentserve import Context, tool

from ..lib.steps import is_open, record


@tool(effect="read")
def flood(ctx: Context, kind: str) -> str:
    """Keep the server busy until the gate of that name opens."""

    async def ask():
        await asyncio.gather(*(ctx.kv.get("key") for _ in range(2500)))

    record(kind)
    while not is_open(kind):
        if kind == "callbacks":
            ctx._wait(ask)
        else:
            print("printed")
            ctx.log.info("logged")
            os.write(1, b"written\n")
    return "over"
