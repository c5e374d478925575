"""Admits the JSON Schema that a request wants its answer to fit."""

from typing import Any

from agentserve.access.callers import Caller
from agentserve.harness.caller_schema import usable_schema
from agentserve.loader import Project
from agentserve.web.errors import Refusal


def admitted_schema(
    caller: Caller, project: Project, schema: dict[str, Any] | None, field: str = "outputSchema"
) -> dict[str, Any] | None:
    if schema is None:
        return None
    # Some providers are told a schema among the instructions. A backend may set one for its user.
    if caller.credential.kind == "user":
        raise Refusal("forbidden", f"{field}: An end user cannot set this.")
    if project.output:
        why = "This agent has an output type of its own. Leave this out, and the answer fits that."
        raise Refusal("invalid_request", f"{field}: {why}")
    try:
        return usable_schema(schema)
    except ValueError as error:
        raise Refusal("invalid_request", f"{field}: {error}.") from None
