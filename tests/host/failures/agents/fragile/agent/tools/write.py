from agentserve import tool

from ..lib.steps import run_async


@tool
async def write(steps: list[str]) -> int:
    """Take the steps."""
    return await run_async(steps)
