from agentserve import Channel, ChannelContext, Event, hmac_auth

from ..lib import messages
from ..lib.linear import comments
from ..lib.linear.webhooks import Comment, Issue, NewComment, NewIssue, Webhook

channel = Channel(
    auth=hmac_auth("LINEAR_WEBHOOK_SECRET", header="Linear-Signature"),
    delivery_id="Linear-Delivery",
)


@channel.post("/")
async def receive(ctx: ChannelContext, body: Webhook) -> dict[str, str]:
    """Take a webhook from Linear."""
    # Linear counts any status but 200 as a failure, and `Skip` or no value would answer 202.
    match body:
        case NewIssue():
            return {"outcome": await triage(ctx, body.data)}
        case NewComment():
            return {"outcome": await follow_up(ctx, body.data)}
        case _:
            return {"outcome": "ignored: not a new issue or comment"}


async def triage(ctx: ChannelContext, issue: Issue) -> str:
    labels, description = [label.name for label in issue.labels], issue.description or ""
    await ctx.send(
        messages.new_issue(
            issue.identifier, issue.title, issue.priority_label, labels, description
        ),
        # Unlike the identifier, the id stays when an issue moves to another team.
        key=issue.id,
        title=f"{issue.identifier}: {issue.title}",
        state={"issue": issue.id, "thread": None},
        # The signature does not cover Linear-Delivery, so that alone would not stop a replay.
        idempotency_key=issue.id,
    )
    return "accepted"


async def follow_up(ctx: ChannelContext, comment: Comment) -> str:
    if comments.is_own(comment.id):
        return "ignored: its own comment"
    if comment.bot or not comment.user:
        return "ignored: not written by a member"
    if not comments.is_own(comment.parent_id):
        return "ignored: not a reply to the triager"
    if not (comment.issue_id and await ctx.find(comment.issue_id)):
        return "ignored: the issue has no conversation"
    await ctx.send(
        messages.new_reply(comment.user.name, comment.body),
        key=comment.issue_id,
        state={"thread": comment.parent_id},
        idempotency_key=comment.id,
    )
    return "accepted"


@channel.on("turn.completed", "turn.failed")
async def reply(ctx: ChannelContext, event: Event) -> None:
    text = messages.comment_after(event)
    issue, thread = ctx.state["issue"], ctx.state["thread"]
    await comments.post(ctx, text, issue=issue, thread=thread, key=f"{event.turn_id}")
