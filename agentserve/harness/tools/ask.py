"""The built-in `ask`. The server recognises it by identity and parks the turn on its question."""

from typing import Annotated

from pydantic import Field

from agentserve.sdk.tools.decorator import Tool, ToolError, ToolOptions


async def ask(
    question: Annotated[str, Field(min_length=1)],
    options: Annotated[list[str], "Answers to offer, if there are a few likely ones."] = [],  # noqa: B006
) -> str:
    """Ask the user a question, and wait for the answer."""
    raise ToolError("ask needs a session's turn, where someone can answer. Send a message instead.")


ASK = Tool(ask, ToolOptions(effect="read"), builtin=True)
