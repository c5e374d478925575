"""An approval policy's options as the text that a form's fields hold."""

from collections.abc import Mapping
from typing import Any

from agentserve.deployments.form import PolicyFields


def policy_as_typed(saved: Mapping[str, Any]) -> dict[str, str]:
    """An option that has its default is left empty."""
    typed = {}
    for name, field in PolicyFields.model_fields.items():
        value = saved.get(name, field.default)
        if value == field.default:
            typed[name] = ""
        elif isinstance(value, list):
            typed[name] = ", ".join(value)
        else:
            typed[name] = "false" if value is False else str(value)
    return typed
