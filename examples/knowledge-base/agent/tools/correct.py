from agentserve import Context, ToolError, tool

from ..lib import pages


@tool(dry_run_safe=True)
async def correct(ctx: Context, source: pages.Name, old: pages.Line, new: pages.Line) -> str:
    """Replace or remove one fact of a page.

    Args:
        source: As search_pages gave it.
        old: The whole fact, as the page has it.
        new: The right fact. If it is empty, the old one is only removed.
    """

    def replace(page: pages.Page | None) -> pages.Page:
        if page is None:
            raise ToolError(f"There is no page {source}. Find it with search_pages.")
        # So of two corrections at once, the second sees the first and does not overwrite it.
        if (place := page.place_of(old)) is None:
            raise ToolError(f"Nothing was changed. {source} has only these facts:\n{page.text}")
        del page.facts[place]
        if new and page.place_of(new) is None:
            page.facts.insert(place, pages.new_fact(ctx, new))
        return page

    await pages.change(ctx, source, replace)
    return f"Corrected {source}."
