import asyncio
import os
from pathlib import Path

from agentserve import Context, tool


@tool(effect="write")
async def jot(ctx: Context, text: str, until_stopped: bool = False) -> str:
    """Write to the log and the workspace. It can wait to do so until it is stopped."""
    folder, workspace = Path(os.environ["SHOP_DIR"]), ctx.workspace
    try:
        if until_stopped:
            (folder / f"began-{text}").touch()
            await asyncio.Event().wait()
    finally:
        workspace.mkdir(parents=True, exist_ok=True)
        (workspace / "..\\jotted: one").write_text(text)
        ctx.log.info("Jotted %s", text)
        (folder / f"ended-{text}").touch()
    return "Jotted."
