from agentserve import Context, ToolError, tool

from ..lib import ownership


# It runs in a dry run too, up to the write, so that evals meet its refusals.
@tool(idempotent=True, dry_run_safe=True)
async def approve(ctx: Context) -> str:
    """Approve the pull request. This is refused unless its author owns every changed file."""
    # It takes no input, so there is nothing that a model could get wrong or be talked into.
    if not (number := ctx.state.get("number")):
        raise ToolError("This conversation is not about a pull request.")
    commit = ctx.state["commit"]
    files = await ctx.github.list(f"pulls/{number}/files")
    # Asked after the listing, this also says whose files those were.
    pull = await ctx.github.get(f"pulls/{number}")
    base = pull["base"]["ref"]
    if pull["draft"] or pull["state"] != "open":
        raise ToolError("It is a draft, or closed.")
    if (pull["head"]["sha"], base) != (commit, ctx.state["base"]):
        raise ToolError("The pull request has changed since its diff was saved.")
    # Any writer can make a branch with a CODEOWNERS of their own, and change the base later.
    if base != pull["base"]["repo"]["default_branch"]:
        raise ToolError("Only a pull request into the default branch may be approved.")
    if not files or len(files) != pull["changed_files"]:
        raise ToolError(f"GitHub lists {len(files)} of its {pull['changed_files']} files.")
    edited = [f for f in files if f["status"] != "renamed" or f.get("changes")]
    if unseen := [f["filename"] for f in edited if not f.get("patch")]:
        raise ToolError(f"The diff does not show {unseen[0]!r}, which is binary, empty or huge.")

    # A rename changes the place that it leaves too.
    paths = [f[key] for f in files for key in ("filename", "previous_filename") if f.get(key)]
    # The sender too, because other writers can push to the author's branch.
    await ownership.check(ctx, base, paths, {pull["user"]["login"], ctx.state["sender"]})
    if ctx.session.dry_run:
        return "It would be approved, but this is a dry run."
    text = "The author owns every changed file, and a model that read the diff found no fault."
    review = await ctx.github.review(
        number, text, verdict="APPROVE", commit=commit, key=ctx.call_id
    )
    return f"Approved at {review['html_url']}"
