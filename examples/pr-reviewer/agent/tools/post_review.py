from typing import Literal

from agentserve import Context, ToolError, tool


# Idempotent because of `key`: after a crash, GitHub is asked whether the review is there.
@tool(needs_approval=True, idempotent=True, dry_run_safe=True)
async def post_review(
    ctx: Context, text: str, verdict: Literal["COMMENT", "REQUEST_CHANGES"] = "COMMENT"
) -> str:
    """Post the review on the pull request.

    Args:
        text: The review, in Markdown. Start with the size.
        verdict: REQUEST_CHANGES only for a fault that must be fixed before merging.
    """
    if not (number := ctx.state.get("number")):
        raise ToolError("This conversation is not about a pull request.")
    commit = ctx.state["commit"]
    if ctx.session.dry_run:
        return f"This is a dry run. It would post {verdict} on #{number}, at {commit}."
    review = await ctx.github.review(number, text, verdict=verdict, commit=commit, key=ctx.call_id)
    return f"Posted at {review['html_url']}"
