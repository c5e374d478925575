from agentserve import File, tool


@tool(effect="read")
def receipt() -> File:
    """Make a receipt."""
    return File(b"Paid.", name="receipt.txt")
