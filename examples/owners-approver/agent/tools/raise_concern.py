from agentserve import Context, ToolError, tool


@tool(idempotent=True, dry_run_safe=True)
async def raise_concern(ctx: Context, text: str) -> str:
    """Say on the pull request why a person should review it. This does not block a merge.

    Args:
        text: What could break, with files and lines, in Markdown.
    """
    if not (number := ctx.state.get("number")):
        raise ToolError("This conversation is not about a pull request.")
    commit = ctx.state["commit"]
    if ctx.session.dry_run:
        return f"This is a dry run. It would post on #{number}, at {commit}."
    review = await ctx.github.review(number, text, commit=commit, key=ctx.call_id)
    return f"Posted at {review['html_url']}"
