"""The table of settings, from the docstrings of `Config`."""

from pydantic.fields import FieldInfo

from agentserve.config import Config


def render() -> str:
    rows = [_row(*field) for field in Config.model_fields.items()]
    return "\n".join(["| Variable | Default | Meaning |", "|---|---|---|", *rows])


def _row(name: str, field: FieldInfo) -> str:
    variable = field.validation_alias or f"AGENTSERVE_{name.upper()}"
    default = int(field.default) if isinstance(field.default, bool) else field.default
    if isinstance(default, frozenset | tuple):
        default = ",".join(sorted(map(str, default))) or None
    meaning = " ".join((field.description or "").split()).replace("|", "\\|")
    return f"| `{variable}` | {'unset' if default is None else f'`{default}`'} | {meaning} |"
