import hashlib

from agentserve import Context, tool


@tool(effect="read", needs_approval=lambda input: input["gated"])
def digest(ctx: Context, name: str, gated: bool = False) -> str:
    """Give the SHA-256 of a file."""
    return hashlib.sha256(ctx.sync.files.get(name).data).hexdigest()
