"""Checks a final answer against the agent's `output`."""

import re
from collections.abc import Iterable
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


def without_fence(text: str) -> str:
    """Without an enforced schema, models often use a code fence. Two fences are ambiguous."""
    parts = _FENCE.split(text)
    return parts[1].strip() if len(parts) == 3 and not text.lstrip().startswith("{") else text


def misfit_of(faults: Iterable[str]) -> str:
    return f"The answer must be only JSON that fits the schema. {'; '.join(faults)}."


class OutputType:
    """The model class that an agent's answers must fit."""

    def __init__(self, shape: type[BaseModel]) -> None:
        self._shape = shape
        self.schema: dict[str, Any] = finite_schema(shape.model_json_schema())

    async def check(self, text: str) -> CheckedAnswer:
        return self.check_here(text)

    def check_here(self, text: str) -> CheckedAnswer:
        text = without_fence(text)
        try:
            answer = self._shape.model_validate_json(text)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, e['loc'])) or 'answer'}: {e['msg']}" for e in error.errors()
            )
            return CheckedAnswer(text, misfit=misfit_of(faults))
        return CheckedAnswer(text, answer.model_dump(mode="json", by_alias=True))
