import asyncio
import os
from pathlib import Path

from agentserve import Context, tool


@tool(idempotent=True)
async def write(ctx: Context, path: str, text: str, gate: str = "") -> None:
    """Write a file, once the test has opened the gate."""
    while gate and not Path(os.environ["SHOP_DIR"], f"gate-{gate}").exists():  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.01)
    (ctx.workspace / path).write_text(text)
