"""An API's operations as the model gets them: one by one, or behind a search and a call."""

import json
from collections.abc import Container, Mapping
from functools import cached_property, partial
from typing import Any

from agentserve.harness.apis.addresses import AddressRules
from agentserve.harness.apis.catalogue import Catalogue
from agentserve.harness.apis.client import ApiClient
from agentserve.harness.apis.inputs import Inputs
from agentserve.harness.apis.operations import plain_name
from agentserve.harness.mcp_client.rules import ToolRules
from agentserve.harness.mcp_client.schemas import for_model, safe_name
from agentserve.harness.mcp_client.tool_search import search_and_call
from agentserve.sdk.apis import Api
from agentserve.sdk.context import Context
from agentserve.sdk.context_parts.mcp import McpTool
from agentserve.sdk.tools.arguments import with_strings_decoded
from agentserve.sdk.tools.decorator import Tool
from agentserve.text.error_hints import nearest
from agentserve.text.sanitize import clean

MAX_ADVERTISED = 40
MAX_ADVERTISED_CHARS = 60_000

# The client keeps the time itself, because only it knows whether a write has been sent.
# This leaves room for getting a token, and for a second attempt with a new one.
_SPARE_SECONDS = 90


class ApiTools:
    def __init__(
        self,
        name: str,
        api: Api,
        catalogue: Catalogue,
        secrets: Mapping[str, str],
        addresses: AddressRules,
    ) -> None:
        self.name, self._api = name, api
        self.client = ApiClient(api, catalogue.base_url, secrets, addresses)
        self.inputs = {each.name: Inputs(each, api) for each in catalogue.operations}
        self.listed = {key: _listed(each) for key, each in self.inputs.items()}
        settings = _with_plain_names(api, catalogue.title)
        self.rules = ToolRules(name, settings, list(self.listed.values()))
        if "advertise_tools" not in api.model_fields_set and _are_many(self.rules.allowed):
            searched = settings.model_copy(update={"advertise_tools": False})
            self.rules = ToolRules(name, searched, list(self.listed.values()))

    def faults(self) -> list[str]:
        """A misspelt fixed field would leave the real one to the model."""
        used = set[str]().union(*(each.fixed_names for each in self.inputs.values()))
        known = {each.name for one in self.inputs.values() for each in one.operation.arguments}
        faults = []
        for name in (name for name in self._api.fixed if name not in used):
            advice = f"; did you mean {match!r}?" if (match := nearest(name, known)) else ""
            faults.append(f"fixed: no operation has a field {name!r}{advice}")
        return faults

    def tools(self, taken: Container[str]) -> list[Tool]:
        rules = self.rules
        if rules.connection.advertise_tools or not rules.allowed:
            return [ApiTool(self, safe_name(self.name, t.name, taken), t) for t in rules.allowed]
        return search_and_call(self.name, rules, taken, partial(_Called, self))


class ApiTool(Tool):
    remote = True

    def __init__(self, api: ApiTools, name: str, listed: McpTool) -> None:
        self._inputs, options = api.inputs[listed.name], api.rules.options_of(listed)

        # The input stays in one piece, because its keys could be `ctx` or no names at all.
        async def run(ctx: Context, input: dict[str, Any]) -> Any:
            return await api.client.call(ctx, self._inputs, input, writes=self.effect == "write")

        super().__init__(run, options, name=name)
        self.timeout = 2 * options.timeout + _SPARE_SECONDS
        self.approval = api.rules.policy_of(listed) or self.approval
        self.description = listed.description

    @cached_property
    def schema(self) -> dict[str, Any]:
        return for_model(self._inputs.schema)

    def validate(self, input: object) -> dict[str, Any]:
        return {"input": self._inputs.checked(clean(input))}

    def whole_input(self, input: Any, arguments: dict[str, Any]) -> Any:
        """No default is added, since in a PATCH it would overwrite what is stored."""
        return arguments["input"]


class _Called(ApiTool):
    input_key = "input"

    def validate(self, input: object) -> dict[str, Any]:
        assert isinstance(input, dict)
        return super().validate(with_strings_decoded(input.get("input", {}), self._inputs.schema))

    def whole_input(self, input: Any, arguments: dict[str, Any]) -> Any:
        return input | {"input": arguments["input"]}


def _listed(inputs: Inputs) -> McpTool:
    each = inputs.operation
    said = dict.fromkeys([each.summary, each.description, f"{each.method} {each.path}"])
    reads = each.method in ("GET", "HEAD")
    return McpTool(each.name, "\n".join(filter(None, said)), inputs.schema, reads)


def _are_many(tools: list[McpTool]) -> bool:
    if len(tools) > MAX_ADVERTISED:
        return True
    size = sum(len(each.description) + len(json.dumps(each.schema)) for each in tools)
    return len(tools) > 2 and size > MAX_ADVERTISED_CHARS


def _with_plain_names(api: Api, title: str) -> Api:
    """A setting may name an operation by its id in the document, such as `repos/get`."""
    changed: dict[str, Any] = {"description": api.description or title}
    for option in ("tools", "needs_approval", "effects", "approvals"):
        if isinstance(value := getattr(api, option), list):
            changed[option] = [plain_name(entry) for entry in value]
        elif isinstance(value, dict):
            changed[option] = {plain_name(entry): each for entry, each in value.items()}
    return api.model_copy(update=changed)
