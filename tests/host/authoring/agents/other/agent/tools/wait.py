import asyncio

from agentserve import tool


@tool(timeout=2.5)
async def wait() -> None:
    """Pass a timeout that is longer than any of the desk's."""
    await asyncio.Event().wait()
