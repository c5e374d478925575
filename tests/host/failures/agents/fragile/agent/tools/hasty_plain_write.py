from agentserve import tool

from ..lib.steps import run


@tool(timeout=1)
def hasty_plain_write(steps: list[str]) -> int:
    """Take the steps."""
    return run(steps)
