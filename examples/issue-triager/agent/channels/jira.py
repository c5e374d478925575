from agentserve import Channel, ChannelContext, Event, hmac_auth

from ..lib import messages
from ..lib.jira import comments, priorities
from ..lib.jira.documents import text_of
from ..lib.jira.webhooks import Account, Comment, Issue, NewComment, NewIssue, Webhook

channel = Channel(
    auth=hmac_auth("JIRA_WEBHOOK_SECRET", header="X-Hub-Signature"),
    delivery_id="X-Atlassian-Webhook-Identifier",
    shared_state=["issue"],
)


@channel.post("/")
async def receive(ctx: ChannelContext, body: Webhook) -> dict[str, str]:
    """Take a webhook from Jira."""
    match body:
        case NewIssue():
            return {"outcome": await triage(ctx, body.issue)}
        case NewComment():
            return {"outcome": await follow_up(ctx, body.issue, body.comment)}
        case _:
            return {"outcome": "ignored: not a new issue or comment"}


async def triage(ctx: ChannelContext, issue: Issue) -> str:
    fields = issue.fields
    chosen = fields.priority and fields.priority.name != priorities.DEFAULT and fields.priority.name
    priority, description = chosen or "No priority", text_of(fields.description)
    await ctx.send(
        messages.new_issue(issue.key, fields.summary, priority, fields.labels, description),
        # Unlike the issue's key, the id stays when it moves to another project.
        key=issue.id,
        title=f"{issue.key}: {fields.summary}",
        state={"issue": issue.id},
        # The first sender owns the conversation, which is how `follow_up` knows the reporter.
        principal=principal_of(fields.reporter) if fields.reporter else ctx.principal,
        # The signature does not cover the delivery's identifier, so that would not stop a replay.
        idempotency_key=f"issue {issue.id}",
    )
    return "accepted"


async def follow_up(ctx: ChannelContext, issue: Issue, comment: Comment) -> str:
    text, author = text_of(comment.body), comment.author
    if comments.is_own(text):
        return "ignored: its own comment"
    if not author or author.type == "app":
        return "ignored: not written by a person"
    # The answer would be seen by people who may not read the comment.
    if comment.visibility or not comment.public:
        return "ignored: a restricted comment"
    if not (conversation := await ctx.find(issue.id)):
        return "ignored: the issue has no conversation"
    if conversation.principal != principal_of(author):
        return "ignored: not written by the reporter"
    await ctx.send(
        messages.new_reply(author.name, text),
        key=issue.id,
        principal=principal_of(author),
        idempotency_key=f"comment {comment.id}",
    )
    return "accepted"


def principal_of(account: Account) -> str:
    return f"jira:{account.id}"


@channel.on("turn.completed", "turn.failed")
async def reply(ctx: ChannelContext, event: Event) -> None:
    text = messages.comment_after(event)
    await comments.post(ctx, text, issue=ctx.state["issue"], key=f"{event.turn_id}")
