"""The list of events, from their classes' docstrings and fields."""

import re
from typing import Literal, get_args, get_origin

from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from agentserve.sdk.events import DATA_TYPES, EventData

# Events are listed by the first part of their type, in about the order of a conversation.
_SUBJECTS = ("session", "turn", "message", "reasoning", "actions", "action", "approval", "question")


def render() -> str:
    def place(name: str) -> int:
        subject = name.partition(".")[0]
        return _SUBJECTS.index(subject) if subject in _SUBJECTS else len(_SUBJECTS)

    return "\n".join(_item(DATA_TYPES[name]) for name in sorted(DATA_TYPES, key=place))


def _item(event: type[EventData]) -> str:
    # A docstring has a field's Python name, and the page its JSON name.
    meaning = re.sub(
        r"`(\w+)`",
        lambda found: f"`{to_camel(found[1])}`" if found[1] in event.model_fields else found[0],
        " ".join((event.__doc__ or "").split()),
    )
    fields = ", ".join(_field(*field) for field in event.model_fields.items())
    return f"- **`{event.type}`**: {meaning}" + (f" Fields: {fields}." if fields else "")


def _field(name: str, field: FieldInfo) -> str:
    values = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    choices = f" ({', '.join(f'`{value}`' for value in values)})" if values else ""
    return f"`{to_camel(name)}{'?' if field.exclude_if else ''}`{choices}"
