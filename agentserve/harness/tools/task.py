"""The built-in `task`. The server recognises it by its class, and starts a child session for it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any

from pydantic import StringConstraints

from agentserve.sdk.tools.decorator import InvalidInput, Tool, ToolError, ToolOptions
from agentserve.text.error_hints import hint


async def task(
    subagent: str,
    prompt: Annotated[
        str,
        StringConstraints(pattern=r"\S"),
        "The whole job and what to report back. The subagent does not see this conversation.",
    ],
) -> str:
    """Hand a job to a subagent and get its final answer. Calls in one reply run side by side."""
    raise ToolError("task needs a session's turn, which can wait for it. Send a message instead.")


# A read, because it changes nothing by itself: a dry run stubs the subagent's own writes.
TASK = Tool(task, ToolOptions(effect="read"), builtin=True)


class TaskTool(Tool):
    """One agent's `task`, which tells the model of that agent's subagents."""

    def __init__(self, options: ToolOptions, descriptions: Mapping[str, str]) -> None:
        super().__init__(task, options, builtin=True)
        self._descriptions = descriptions

    @cached_property
    def description(self) -> str:
        lines = [f"- {name}: {' '.join(text.split())}" for name, text in self._descriptions.items()]
        return "\n".join([self.signature.description, "The subagents:", *lines])

    @cached_property
    def schema(self) -> dict[str, Any]:
        schema = super().schema
        names = {"type": "string", "enum": list(self._descriptions)}
        return schema | {"properties": schema["properties"] | {"subagent": names}}

    def validate(self, input: object) -> dict[str, Any]:
        arguments = super().validate(input)
        if (name := arguments["subagent"]) not in self._descriptions:
            advice = hint(name, self._descriptions)
            raise InvalidInput(f"Invalid input. subagent: there is no {name[:100]!r}; {advice}")
        return arguments
