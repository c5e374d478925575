"""Checks a final answer against the agent's `output`."""

import re
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from agentserve.text.sanitize import finite_schema

# A fence ends its line, which nothing inside a JSON string can do.
_FENCE = re.compile(r"^[ \t]*```(?:json)?|```[ \t\r]*$", re.IGNORECASE | re.MULTILINE)


class CheckedAnswer(NamedTuple):
    """`misfit` is what to tell the model about why its answer does not fit."""

    result: str
    output: Any = None
    misfit: str | None = None


class OutputType:
    """The model class that an agent's answers must fit."""

    def __init__(self, shape: type[BaseModel]) -> None:
        self._shape = shape
        self.schema: dict[str, Any] = finite_schema(shape.model_json_schema())

    async def check(self, text: str) -> CheckedAnswer:
        return self.check_here(text)

    def check_here(self, text: str) -> CheckedAnswer:
        # Without an enforced schema, models often use a code fence. Two fences are ambiguous.
        if len(parts := _FENCE.split(text)) == 3 and not text.lstrip().startswith("{"):
            text = parts[1].strip()
        try:
            answer = self._shape.model_validate_json(text)
        except ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, e['loc'])) or 'answer'}: {e['msg']}" for e in error.errors()
            )
            misfit = f"The answer must be only JSON that fits the schema. {faults}."
            return CheckedAnswer(text, misfit=misfit)
        return CheckedAnswer(text, answer.model_dump(mode="json", by_alias=True))
