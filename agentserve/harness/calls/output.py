"""Checks a final answer against the agent's `output`."""

import re
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

# A fence ends its line, which nothing inside a JSON string can do.
_FENCE = re.compile(r"^[ \t]*```(?:json)?|```[ \t\r]*$", re.IGNORECASE | re.MULTILINE)


class CheckedAnswer(NamedTuple):
    """`misfit` is what to tell the model about why its answer does not fit."""

    result: str
    output: Any = None
    misfit: str | None = None


def read_answer(text: str, shape: type[BaseModel] | None) -> CheckedAnswer:
    if shape is None:
        return CheckedAnswer(text)
    # Without an enforced schema, models often use a code fence. Two fences are ambiguous.
    if len(parts := _FENCE.split(text)) == 3 and not text.lstrip().startswith("{"):
        text = parts[1].strip()
    try:
        return CheckedAnswer(
            text, shape.model_validate_json(text).model_dump(mode="json", by_alias=True)
        )
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc'])) or 'answer'}: {e['msg']}" for e in error.errors())
        misfit = f"The answer must be only JSON that fits the schema. {'; '.join(faults)}."
        return CheckedAnswer(text, misfit=misfit)
