"""The pages, in the memory that all of the agent's callers share."""

import datetime
from collections.abc import AsyncIterator, Callable
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from agentserve import Context, ToolError

PREFIX = "page/"
# With these, a page fits in one stored value, and a search's pages in one result.
MAX_FACTS = 100
MAX_CHARS = 10_000

_READ_AT_ONCE = 200

Name = Annotated[str, Field(max_length=100)]
Line = Annotated[str, Field(max_length=500), AfterValidator(lambda text: " ".join(text.split()))]


class Fact(BaseModel):
    text: str
    by: str
    on: datetime.date


class Page(BaseModel):
    title: str
    facts: list[Fact] = []

    @property
    def text(self) -> str:
        return "\n".join(f"- {fact.text}" for fact in self.facts)

    def place_of(self, text: str) -> int | None:
        """A model may copy a fact with its dash, in another case or without its full stop."""
        known = [_comparable(fact.text) for fact in self.facts]
        return known.index(_comparable(text)) if _comparable(text) in known else None


def new_fact(ctx: Context, text: str) -> Fact:
    """Who said it comes from the sign-in, and never from the model."""
    by = (ctx.user.name or ctx.user.id) if ctx.user else ctx.session.sender or "unknown"
    return Fact(text=text, by=by[:100], on=ctx.now().date())


async def get(ctx: Context, name: str) -> Page | None:
    stored = await ctx.kv.shared.get(PREFIX + name)
    return Page.model_validate(stored) if stored else None


async def every(ctx: Context) -> AsyncIterator[tuple[str, Page]]:
    after = ""
    while stored := await ctx.kv.shared.list(PREFIX, after=after, limit=_READ_AT_ONCE):
        for after, each in stored.items():
            yield after.removeprefix(PREFIX), Page.model_validate(each)


async def change(ctx: Context, name: str, edit: Callable[[Page | None], Page]) -> None:
    """Store what `edit` makes of the page. If another writer came between, edit their version."""
    while True:
        stored = await ctx.kv.shared.get(PREFIX + name)
        page = edit(Page.model_validate(stored) if stored else None)
        if len(page.facts) > MAX_FACTS or len(page.text) > MAX_CHARS:
            raise ToolError(f"Nothing was saved, because {name} is full. Start a narrower page.")
        if await ctx.kv.shared.compare_and_set(PREFIX + name, stored, page if page.facts else None):
            return


def _comparable(text: str) -> str:
    return text.removeprefix("- ").removesuffix(".").casefold()
