import sys

from agentserve import Context, tool

kept = []


@tool(effect="read")
async def keep(ctx: Context) -> list[str]:
    """Use the context of the call before, and return the modules that are imported."""
    kept.append(ctx)
    await kept[0].kv.get("key")
    return sorted(sys.modules)
