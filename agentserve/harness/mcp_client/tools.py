"""A server's tools as the model gets them: one by one, or behind a search and a call."""

import asyncio
import re
from collections.abc import Callable, Container
from contextlib import suppress
from functools import cached_property, partial
from typing import Annotated, Any

from pydantic import Field

from agentserve.harness.mcp_client.connection import McpConnection
from agentserve.harness.mcp_client.results import has_files, output_of, with_files
from agentserve.harness.mcp_client.rules import CALL_TOOL, ToolRules
from agentserve.harness.mcp_client.schemas import check_input, for_model, safe_name
from agentserve.sdk.context import Context
from agentserve.sdk.context_parts.mcp import McpError, McpTool
from agentserve.sdk.tools.arguments import with_strings_decoded
from agentserve.sdk.tools.decorator import (
    InvalidInput,
    OutcomeUnknown,
    Tool,
    ToolError,
    ToolOptions,
)
from agentserve.text.error_hints import nearest
from agentserve.text.sanitize import clean

MAX_DESCRIPTION_CHARS = 8000

FindLink = Callable[[], McpConnection]


def tools_of(client: McpConnection, current: FindLink, taken: Container[str]) -> list[Tool]:
    """A call goes through `current()`, since a secret may change while a turn runs."""
    name, connection, rules = client.remote.name, client.remote.connection, client.rules
    allowed = {tool.name: tool for tool in rules.allowed}
    if connection.advertise_tools or not allowed:
        return [
            RemoteTool(safe_name(name, tool.name, taken), tool, rules, current)
            for tool in allowed.values()
        ]
    search, call = (safe_name(name, each, taken) for each in ("search_tools", CALL_TOOL))
    about = f"{len(allowed)} tools of {name}. {connection.description or ''}".strip()
    return [
        SearchTool(search, f"Search the {about}\nRun one with {call}.", allowed, rules),
        CallTool(call, search, allowed, rules, current),
    ]


class RemoteTool(Tool):
    remote = True

    def __init__(self, name: str, listed: McpTool, rules: ToolRules, current: FindLink) -> None:
        effect = rules.effect_of(listed)

        # The input stays in one piece, because its keys could be `ctx` or no names at all.
        async def run(ctx: Context, input: dict[str, Any]) -> Any:
            try:
                result = await current().run(
                    listed.name, input, reads=effect == "read", on_progress=ctx.progress
                )
            except McpError as error:
                if error.may_have_run and effect == "write":
                    doubt = "The call may or may not have taken effect. Check before repeating it."
                    raise OutcomeUnknown(f"{error} {doubt}") from None
                raise
            if has_files(result):
                return await asyncio.to_thread(with_files, result)
            return output_of(result)

        options = ToolOptions(
            effect=effect,
            needs_approval=rules.approval_of(listed),
            approval_timeout=rules.connection.approval_timeout,
            timeout=rules.connection.timeout,
        )
        super().__init__(run, options, name=name)
        self.listed = listed
        self.approval = rules.policy_of(listed) or self.approval
        self.description = listed.description[:MAX_DESCRIPTION_CHARS]

    @cached_property
    def schema(self) -> dict[str, Any]:
        return for_model(self.listed.schema)

    def validate(self, input: object) -> dict[str, Any]:
        return {"input": check_input(self.listed.schema, clean(input))}

    def whole_input(self, input: Any, arguments: dict[str, Any]) -> Any:
        schema = self.listed.schema
        # Some servers declare a default that they would themselves refuse.
        with suppress(InvalidInput):
            return check_input(schema, _with_defaults(schema, arguments["input"]))
        return arguments["input"]


def _with_defaults(schema: Any, value: Any) -> Any:
    if not isinstance(schema, dict):
        return value
    if isinstance(value, list):
        return [_with_defaults(schema.get("items"), item) for item in value]
    if not (isinstance(value, dict) and isinstance(properties := schema.get("properties"), dict)):
        return value
    whole = {name: _with_defaults(properties.get(name), item) for name, item in value.items()}
    for name, part in properties.items():
        if isinstance(part, dict) and part.get("default") is not None:
            whole.setdefault(name, part["default"])
    return whole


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
        current: FindLink,
    ) -> None:
        gated = any(rules.approval_of(tool) is not False for tool in tools.values())
        super().__init__(_call, ToolOptions(needs_approval=gated), name=name)
        self.description = f"Run a tool that {search} found."
        self._search = search
        self._tools = tools
        self._make = partial(_Called, name, rules=rules, current=current)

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


class _Called(RemoteTool):
    input_key = "input"

    def validate(self, input: object) -> dict[str, Any]:
        assert isinstance(input, dict)
        # The model was never offered this schema, so the reader of its reply could not apply it.
        return super().validate(with_strings_decoded(input.get("input", {}), self.listed.schema))

    def whole_input(self, input: Any, arguments: dict[str, Any]) -> Any:
        return input | {"input": super().whole_input(input, arguments)}
