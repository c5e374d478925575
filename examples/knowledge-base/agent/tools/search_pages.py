from typing import Annotated, Any

from pydantic import Field

from agentserve import Context, tool

from ..lib import pages, ranking

MOST_PAGES = 4
MOST_NAMES = 50


# The server numbers what a citable tool returns, so a reply can cite only a page that was read.
@tool(effect="read", citable=True)
async def search_pages(
    ctx: Context, query: Annotated[str, Field(max_length=500)]
) -> dict[str, Any]:
    """Read the pages that best match some key words, and get the names of others."""
    known = {name: page async for name, page in pages.every(ctx)}
    ranked = ranking.best(known, query)
    read = ranked[:MOST_PAGES]
    others = [name for name in dict.fromkeys([*ranked, *known]) if name not in read]
    return {
        "passages": [
            {"source": name, "title": known[name].title, "text": known[name].text} for name in read
        ],
        "other_pages": others[:MOST_NAMES],
    }
