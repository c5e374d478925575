"""Two tools that stand for very many, of an MCP server or a REST API: a search and a call."""

import re
from collections.abc import Callable, Container
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from agentserve.harness.mcp_client.rules import CALL_TOOL, ToolRules
from agentserve.harness.mcp_client.schemas import safe_name
from agentserve.sdk.context_parts.mcp import McpTool
from agentserve.sdk.tools.decorator import InvalidInput, Tool, ToolError, ToolOptions
from agentserve.text.error_hints import nearest

MAX_DESCRIPTION_CHARS = 8000

MakeTool = Callable[[str, McpTool], Tool]
"""Given the call's name and what the search found, it makes the tool that runs."""


def search_and_call(
    name: str, rules: ToolRules, taken: Container[str], make: MakeTool
) -> list[Tool]:
    allowed = {tool.name: tool for tool in rules.allowed}
    search, call = (safe_name(name, each, taken) for each in ("search_tools", CALL_TOOL))
    about = f"{len(allowed)} tools of {name}. {rules.connection.description or ''}".strip()
    return [
        SearchTool(search, f"Search the {about}\nRun one with {call}.", allowed, rules),
        CallTool(call, search, allowed, rules, make),
    ]


class SearchTool(Tool):
    def __init__(
        self, name: str, description: str, tools: dict[str, McpTool], rules: ToolRules
    ) -> None:
        # A plain `def`, so that thousands of tools are searched off the loop.
        def search(
            query: Annotated[str, Field(max_length=1000), "Keywords, or a tool's name."] = "",
            limit: Annotated[int, Field(ge=1, le=50)] = 8,
            offset: Annotated[int, Field(ge=0)] = 0,
        ) -> dict[str, Any]:
            found = _ranked(list(tools.values()), query)
            shown = [
                {
                    "name": tool.name,
                    "description": tool.description[:MAX_DESCRIPTION_CHARS],
                    "effect": rules.effect_of(tool),
                    "inputSchema": tool.schema,
                }
                for tool in found[offset : offset + limit]
            ]
            return {"matches": len(found), "tools": shown}

        super().__init__(search, ToolOptions(effect="read"), name=name)
        self.description = description


def _ranked(tools: list[McpTool], query: str) -> list[McpTool]:
    """A word counts for more in a name than in a description, and the rarer it is."""
    words = {word.removesuffix("s") or word for word in re.findall(r"[^\W_]+", query.lower())}
    if not words:
        return tools
    texts = [(tool.name.lower(), tool.description.lower()) for tool in tools]
    scores = [1000.0 * (name == query.strip().lower()) for name, _ in texts]
    for word in words:
        hits = [3 * (word in name) + (word in description) for name, description in texts]
        having = sum(map(bool, hits)) or 1
        scores = [score + hit / having for score, hit in zip(scores, hits, strict=True)]
    ranks = sorted(zip(scores, tools, strict=True), key=lambda pair: -pair[0])
    return [tool for score, tool in ranks if score]


async def _call(
    tool: Annotated[str, "The tool's name, as the search gave it."],
    input: Annotated[dict[str, Any], "Arguments that fit its inputSchema."] = {},  # noqa: B006
) -> None:
    raise ToolError("This tool stands for others, and is never run itself.")


class CallTool(Tool):
    """It resolves to the tool that it names, whose effect and approval then hold."""

    def __init__(
        self,
        name: str,
        search: str,
        tools: dict[str, McpTool],
        rules: ToolRules,
        make: MakeTool,
    ) -> None:
        gated = any(rules.approval_of(tool) is not False for tool in tools.values())
        super().__init__(_call, ToolOptions(needs_approval=gated), name=name)
        self.description = f"Run a tool that {search} found."
        self._search = search
        self._tools = tools
        self._make = partial(make, name)

    def resolve(self, input: object) -> Tool:
        try:
            return self._make(self._tools[self.validate(input)["tool"]])
        except InvalidInput:
            return self

    def validate(self, input: object) -> dict[str, Any]:
        arguments = super().validate(input)
        if (name := arguments["tool"]) not in self._tools:
            match = nearest(name, self._tools)
            advice = f"did you mean {match!r}?" if match else f"find one with {self._search}"
            raise InvalidInput(f"Invalid input. tool: there is no {name[:200]!r}; {advice}")
        return arguments
