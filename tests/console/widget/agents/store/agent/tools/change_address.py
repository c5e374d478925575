from agentserve import Approval, tool


@tool(
    needs_approval=Approval(by="user", editable=["street"], describe="Send order {order} elsewhere")
)
def change_address(order: str, street: str) -> str:
    """Change where an order goes."""
    return f"It goes to {street}."
