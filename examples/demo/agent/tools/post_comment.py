import re
from typing import Annotated

from pydantic import Field

from agentserve import Context, ToolError, tool

from ..lib import animation
from ..lib.storage import store


@tool(idempotent=True, dry_run_safe=True)
async def post_comment(
    ctx: Context,
    text: Annotated[str, Field(min_length=1, max_length=1000)],
    with_recording: bool = True,
) -> str:
    """Comment on the pull request, in plain text and with the latest recording."""
    if not (number := ctx.state.get("number")):
        raise ToolError("This conversation is not about a pull request, so just answer here.")
    if with_recording and all(file.name != animation.NAME for file in await ctx.files.list()):
        raise ToolError("There is no recording. Call record first.")
    if ctx.session.dry_run:
        return "This is a dry run, so the comment was only checked."
    commit = ctx.state["commit"]
    parts = [f"**Demo of {commit}**", as_text(text)]
    if with_recording:
        url = await store(ctx, await ctx.files.get(animation.NAME), number)
        parts.append(f"[![A recording of the change in a browser]({url})]({url})")
    await ctx.github.comment(number, "\n\n".join(parts), key=ctx.call_id)
    return "Posted."


def as_text(text: str) -> str:
    """The model has read what a stranger may have written, so it gets no links or pictures."""
    return re.sub(r"[\\`*_\[\]<>&#|~$:.+-]", r"\\\g<0>", " ".join(text.split()))
