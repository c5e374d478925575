from agentserve import File, tool


@tool(effect="read")
def report() -> File:
    """Make the sales report."""
    return File(b"day,sales", name="sales.csv")
