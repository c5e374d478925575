from agentserve import GitHubChannel, Skip

channel = GitHubChannel(
    repositories=["Acme/*"],
    permissions="contents-write",
    bots=["renovate", "helper"],
    max_turns_per_hour=3,
    replies=True,
    reactions=True,
    status="desk",
    check_run="Desk",
)


@channel.on_pull_request()
async def review(ctx, event):
    if event.pull_request.draft:
        raise Skip("It is a draft.")
    files = {"changes.diff": await ctx.github.diff(event.pull_request.number)}
    await ctx.send(
        "Review it.", context={"lines": event.pull_request.additions}, workspace_files=files
    )


@channel.on_comment()
def answer(ctx, event):
    ctx.sync.send(event.comment.body, context="Be brief.")


@channel.on_issue()
async def triage(ctx, event):
    await ctx.defer(thank, who=event.sender.login)


def thank(ctx, who):
    ctx.sync.github.comment(ctx.state["number"], f"Thank you, {who}.", key=ctx.delivery.id)


@channel.on_check_suite()
@channel.on_check_run("completed", "rerequested")
@channel.on_workflow_run()
@channel.on_status("failure")
async def explain(ctx, event):
    await ctx.send("Explain the result.")


@channel.on_event("release")
async def announce(ctx, event):
    await ctx.send(f"Announce {event.release['tag_name']}.", title="A release")
