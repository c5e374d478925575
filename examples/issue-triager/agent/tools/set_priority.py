from typing import Literal

from agentserve import Context, ToolError, tool

from ..lib.jira import priorities as jira
from ..lib.linear import priorities as linear

BY_CHANNEL = {"jira": jira.set_unless_chosen, "linear": linear.set_unless_chosen}


@tool(idempotent=True, dry_run_safe=True)
async def set_priority(ctx: Context, priority: Literal["urgent", "high", "medium", "low"]) -> str:
    """Give this issue a priority, if it has none."""
    # The channel names the issue, so no text in a report can point the model at another.
    issue_id, set_unless_chosen = ctx.state.get("issue"), BY_CHANNEL.get(ctx.session.channel)
    if not (issue_id and set_unless_chosen):
        raise ToolError("This conversation did not come from a tracker. Just suggest a priority.")
    # It reads the issue afresh: someone may have set a priority since the webhook was sent.
    if not ctx.session.dry_run and (kept := await set_unless_chosen(ctx, issue_id, priority)):
        raise ToolError(f"It is already {kept}. Only a person may change that.")
    return f"The priority is {priority}."
