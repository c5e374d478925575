from agentserve import tool

from ..lib.steps import run_async


@tool(idempotent=True)
async def save(steps: list[str]) -> int:
    """Take the steps."""
    return await run_async(steps)
