"""The tools of Agno's and Pydantic AI's agents."""

import os
from collections.abc import Awaitable, Callable
from typing import Literal

Tool = Callable[..., Awaitable[str]]


async def get_weather(city: str) -> str:
    """Return the weather in a city."""
    return f"Sunny in {city}"


def _look_up(number: int) -> Tool:
    async def look_up(
        query: str, limit: int = 10, status: Literal["open", "closed", "any"] = "any"
    ) -> str:
        """Search register {} of the company's records, and return the entries that match.

        Args:
            query: The words that an entry must contain.
            limit: The most entries to return.
            status: Which entries to search.
        """
        return f"Found an entry for {query}"

    look_up.__name__ = f"look_up_{number}"
    look_up.__doc__ = str(look_up.__doc__).format(number)
    return look_up


TOOLS: list[Tool] = [get_weather]
if os.environ.get("WORKLOAD") == "heavy":
    TOOLS += map(_look_up, range(1, 30))
