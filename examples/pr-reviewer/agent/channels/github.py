from agentserve import GitHubChannel, GitHubContext, PullRequestEvent, Skip

from ..lib import evidence, policy
from ..lib.changes import Change

MAX_DESCRIPTION_CHARS = 4000

channel = GitHubChannel(banner=True)


@channel.on_pull_request()
async def review(ctx: GitHubContext, event: PullRequestEvent) -> None:
    path = f"pulls/{event.pull_request.number}"
    changes = [Change(**file) for file in await ctx.github.list(f"{path}/files")]
    # Deliveries can be late. Asked after the listing, this also says whose files those were.
    pull = await ctx.github.get(path)
    if pull["draft"] or pull["state"] != "open":
        raise Skip("It is a draft, or closed.")
    commit = pull["head"]["sha"]
    if commit != event.head_sha:
        raise Skip("A later push has replaced this one.")

    diff = evidence.bounded_diff(changes)
    # GitHub lists at most 3,000 files, so start from its totals and take away.
    lines = pull["additions"] + pull["deletions"] - sum(c.changes for c in changes if c.generated)
    blockers = policy.blockers(
        changes,
        lines=lines,
        unseen=pull["changed_files"] - len(diff.shown),
        trusted=await ctx.github.can_write(pull["user"]["login"]),
    )
    folder, files = f"evidence/{commit[:12]}", await evidence.gather(ctx, commit, changes, diff)
    await ctx.send(
        f"Review this pull request. The evidence is in {folder}/.",
        context={
            "size": policy.size_of(lines),
            "lines": lines,
            "files": pull["changed_files"],
            "blockers": blockers,
            "description": (pull["body"] or "")[:MAX_DESCRIPTION_CHARS],
        },
        # The model cannot change the state, so `approve` can rely on it.
        state={"blockers": blockers, "base": pull["base"]["ref"]},
        workspace_files={f"{folder}/{name}": text for name, text in files.items()},
        # A review that still waits for a person is of code that has just changed.
        when_busy="interrupt",
    )
