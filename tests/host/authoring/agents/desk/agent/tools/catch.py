import asyncio

from agentserve import Context, GitHubError, McpError, SlackError, ToolError, tool

kept = []


@tool
async def catch(ctx: Context, what: str) -> list:
    """Say what a method of ctx raises."""
    kept.append(ctx)
    actions = {
        "kv": lambda: ctx.kv.set("k" * 201, 1),
        "mcp": lambda: ctx.mcp.call("missing", "tool"),
        "github": lambda: ctx.github.get("/user"),
        "within": lambda: ctx.github.get("pulls/7"),
        "checkout": ctx.checkout,
        "old": lambda: kept[-2].kv.get("k"),
    }
    try:
        await asyncio.wait_for(actions[what](), 30)
    except Exception as error:
        known = (ValueError, RuntimeError, McpError, GitHubError, SlackError, ToolError)
        exact = type(error) in known
        return [type(error).__name__, exact, getattr(error, "status", None), str(error)]
    return []
