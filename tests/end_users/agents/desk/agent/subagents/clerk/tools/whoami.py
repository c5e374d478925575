from dataclasses import asdict

from agentserve import Context, tool


@tool(effect="read")
def whoami(ctx: Context) -> dict:
    """Say who sent the turn."""
    return {"user": ctx.user and asdict(ctx.user), "owner": ctx.session.principal}
