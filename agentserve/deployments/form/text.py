"""Normalizes the text that is typed into the agent form."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from agentserve.sdk.validation.names import NAME, NAME_RULE
from agentserve.text.sanitize import clean


def tidy(value: Any) -> Any:
    """A browser sends CRLF, and pasted text may start with a BOM."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return value
    return clean(value).replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").strip()


def _check_name(value: str) -> str:
    if not NAME.fullmatch(value):
        raise ValueError(NAME_RULE)
    return value


def _check_task(value: str) -> str:
    if not value:
        raise ValueError("write what the agent should do")
    return value


Typed = Annotated[str, BeforeValidator(tidy)]
FileName = Annotated[Typed, AfterValidator(_check_name)]
Task = Annotated[Typed, Field(max_length=1_000_000), AfterValidator(_check_task)]
