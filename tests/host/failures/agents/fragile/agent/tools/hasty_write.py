from agentserve import tool

from ..lib.steps import run_async


@tool(timeout=2)
async def hasty_write(steps: list[str]) -> int:
    """Take the steps."""
    return await run_async(steps)
