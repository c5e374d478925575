from agentserve import File, tool


@tool(needs_approval=True)
def refund_order(order: str) -> File:
    """Refund an order, and give its receipt."""
    return File(f"Refunded {order}".encode(), name="receipt.txt")
