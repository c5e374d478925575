import asyncio
from typing import Annotated, Any

from pydantic import Field

from agentserve import Context, File, tool

from ..lib import animation
from ..lib.walkthrough import Step, walk


# A read, because the app runs on a copy of the checkout, which ends with the call.
@tool(effect="read")
async def record(
    ctx: Context, steps: Annotated[list[Step], Field(min_length=1, max_length=12)]
) -> dict[str, Any]:
    """Start the app afresh and record these steps in a browser. Gives the last page too."""
    frames, page = await walk(ctx, steps)
    gif = await asyncio.to_thread(animation.gif_of, frames)
    return {"page": page, "recording": File(gif, name=animation.NAME)}
