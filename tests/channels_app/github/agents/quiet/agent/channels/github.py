from agentserve import GitHubChannel, Skip

channel = GitHubChannel(permissions="read", mention="@quiet", commenters=["Guest"], debounce=3000)


@channel.on_pull_request("*")
@channel.on_comment("created", "edited")
def hear(ctx, event):
    raise Skip("Heard.")
