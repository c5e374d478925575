from agentserve import Approval, tool

from ..lib.world import file


@tool(
    needs_approval=Approval(
        groups=["finance"], count=2, editable=["cents"], describe="Wire {cents}"
    )
)
def wire(order: str, cents: int) -> str:
    """Send money."""
    file(f"wire-{order}").write_text(str(cents))
    return f"sent {cents}"
