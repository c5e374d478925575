from agentserve import Approval, tool

from ..lib.world import file


@tool(needs_approval=Approval(by="user"))
def tip(order: str, cents: int) -> str:
    """Send money."""
    file(f"tip-{order}").write_text(str(cents))
    return f"sent {cents}"
