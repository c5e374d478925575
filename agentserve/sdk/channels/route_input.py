"""What a request gives a route's function: decoded, and not yet checked against its types."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError

from agentserve.sdk.files import File
from agentserve.text.error_hints import first_faults, reason, too_many_faults
from agentserve.text.sanitize import clean

Blob = Annotated[
    bytes, BeforeValidator(lambda it: base64.urlsafe_b64decode(it) if isinstance(it, str) else it)
]
"""Bytes, which JSON carries as base64."""


@dataclass
class Part:
    """Text, bytes, or a file with its name and its media type."""

    text: str | None = None
    data: Blob = b""
    file: tuple[str, str] | None = None

    @classmethod
    def of(cls, value: Any) -> "Part":
        if isinstance(value, File):
            return cls(data=value.data, file=(value.name, value.media_type))
        return cls(data=value) if isinstance(value, bytes) else cls(clean(value))

    @property
    def value(self) -> str | bytes:
        return self.data if self.text is None else self.text


Form = dict[str, Part | list[Part]]


@dataclass
class Body:
    """One of the three is given."""

    json: str | None = None
    form: Form | None = None
    whole: Part | None = None


@dataclass
class RouteInput:
    params: dict[str, str]
    query: Form | None = None
    body: Body | None = None


class UnfitRequest(ValueError):
    """A request does not fit its route, whose function has not run."""

    def __init__(self, message: str, problems: list[dict[str, str]]) -> None:
        super().__init__(message)
        self.problems = problems


def _form_value(part: Part) -> str | bytes | File:
    return File(part.data, *part.file) if part.file else part.value


def form_values(form: Form) -> dict[str, Any]:
    return {
        name: [*map(_form_value, given)] if isinstance(given, list) else _form_value(given)
        for name, given in form.items()
    }


def valid(whole: str, validate: Callable[[Any], Any], value: Any) -> Any:
    try:
        return validate(value)
    except ValidationError as error:
        problems = [
            {
                "field": ".".join(map(str, each["loc"]))[:200] or whole,
                "message": "Unknown field" if each["type"] == "extra_forbidden" else reason(each),
            }
            for each in first_faults(error)
        ]
        raise UnfitRequest(too_many_faults(error), problems) from None
