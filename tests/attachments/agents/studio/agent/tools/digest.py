import hashlib

from agentserve import Approval, Context, tool


@tool(effect="read", needs_approval=Approval(when=lambda ctx, input: input["gated"], wait=False))
def digest(ctx: Context, name: str, gated: bool = False) -> str:
    """Give the SHA-256 of a file."""
    return hashlib.sha256(ctx.sync.files.get(name).data).hexdigest()
