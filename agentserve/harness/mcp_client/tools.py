"""A server's tools as the model gets them: one by one, or behind a search and a call."""

import asyncio
from collections.abc import Callable, Container
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from agentserve.harness.mcp_client.connection import McpConnection
from agentserve.harness.mcp_client.results import has_files, output_of, with_files
from agentserve.harness.mcp_client.rules import ToolRules
from agentserve.harness.mcp_client.schemas import check_input, for_model, safe_name
from agentserve.harness.mcp_client.tool_search import MAX_DESCRIPTION_CHARS, search_and_call
from agentserve.sdk.context import Context
from agentserve.sdk.context_parts.mcp import McpError, McpTool
from agentserve.sdk.tools.arguments import with_strings_decoded
from agentserve.sdk.tools.decorator import (
    InvalidInput,
    OutcomeUnknown,
    Tool,
)
from agentserve.text.sanitize import clean

FindLink = Callable[[], McpConnection]


def tools_of(client: McpConnection, current: FindLink, taken: Container[str]) -> list[Tool]:
    """A call goes through `current()`, since a secret may change while a turn runs."""
    name, connection, rules = client.remote.name, client.remote.connection, client.rules
    if connection.advertise_tools or not rules.allowed:
        return [
            RemoteTool(safe_name(name, tool.name, taken), tool, rules, current)
            for tool in rules.allowed
        ]
    return search_and_call(name, rules, taken, partial(_Called, rules=rules, current=current))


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

        super().__init__(run, rules.options_of(listed), name=name)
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


class _Called(RemoteTool):
    input_key = "input"

    def validate(self, input: object) -> dict[str, Any]:
        assert isinstance(input, dict)
        # The model was never offered this schema, so the reader of its reply could not apply it.
        return super().validate(with_strings_decoded(input.get("input", {}), self.listed.schema))

    def whole_input(self, input: Any, arguments: dict[str, Any]) -> Any:
        return input | {"input": super().whole_input(input, arguments)}
