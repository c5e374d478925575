from agentserve import Context, ToolError, tool

from ..lib import pages
from ..lib.names import Kind, name_for


# Safe in a dry run, where only that session sees what it writes to `ctx.kv`.
@tool(idempotent=True, dry_run_safe=True)
async def remember(ctx: Context, kind: Kind, title: pages.Name, fact: pages.Line) -> str:
    """Add a fact to a page, and make the page if it is new.

    Args:
        title: Who or what the page is about.
        fact: One sentence that makes sense by itself.
    """
    name = name_for(kind, title)
    if not fact:
        raise ToolError("Give the fact.")

    def add(page: pages.Page | None) -> pages.Page:
        page = page or pages.Page(title=" ".join(title.split()))
        if page.place_of(fact) is None:
            page.facts.append(pages.new_fact(ctx, fact))
        return page

    await pages.change(ctx, name, add)
    return f"Saved in {name}."
