import warnings

from agentserve import Context, tool


@tool(effect="read")
def shout(ctx: Context, text: str) -> str:
    """Log a text in every way, from a thread, and fail."""
    ctx.log.info("%s", text, extra={"order": 7, "ratio": float("nan"), "turnId": "forged"})
    warnings.warn(text, stacklevel=1)
    raise ValueError(text)
