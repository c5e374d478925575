from agentserve import tool


@tool(effect="read")
async def async_echo(text: str) -> str:
    """Return the text."""
    return text
