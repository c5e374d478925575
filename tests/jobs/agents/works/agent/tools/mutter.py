import sys

from agentserve import Context, tool


@tool(effect="read")
async def mutter(ctx: Context) -> str:
    """Log and print, from the event loop."""
    ctx.log.info("logged")
    print("printed", 1)
    print("complained", file=sys.stderr)
    return "done"
