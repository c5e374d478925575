from agentserve import tool


@tool(effect="read")
async def page(name: str, words: int = 60, word: str = "lorem") -> str:
    """Fetch a page."""
    return f"start of {name} {f'{word} ' * words}end of {name}"
