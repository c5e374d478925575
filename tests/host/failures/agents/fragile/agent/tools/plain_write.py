from agentserve import tool

from ..lib.steps import run


@tool
def plain_write(steps: list[str]) -> int:
    """Take the steps."""
    return run(steps)
