import hashlib
import sys

from agentserve import Context, tool


@tool(effect="read")
def inspect(ctx: Context) -> dict:
    """Say which code serves this agent, and give a hash of each secret."""
    packages = ("agentserve", "sessions", "channels_app", "evals")
    return {
        "code": [sys.modules[name].__file__ for name in packages if name in sys.modules],
        "secrets": {
            name: hashlib.sha256(value.encode()).hexdigest() for name, value in ctx.secrets.items()
        },
    }
