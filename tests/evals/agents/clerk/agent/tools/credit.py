from agentserve import Approval, tool

from ..lib.world import file


@tool(needs_approval=Approval(wait=False, editable=["cents"]))
def credit(order: str, cents: int) -> str:
    """Send money."""
    file(f"credit-{order}").write_text(str(cents))
    return f"sent {cents}"
