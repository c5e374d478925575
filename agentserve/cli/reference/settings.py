"""Writes the page of settings."""

import sys
from pathlib import Path

from pydantic.fields import FieldInfo

from agentserve.config import Config

COMMAND = "python -P -m agentserve.cli.reference.settings docs/reference/settings.md"

_INTRODUCTION = f"""\
# Settings

<!-- Generated from agentserve/config.py: {COMMAND} -->

The server reads these variables when it starts. A flag of [`serve`](cli.md#serve) overrides the
variable of the same name, and `agentserve.serve()` takes each in lower case without the prefix, as
in `serve(".", retention_days=30)`. An empty variable counts as unset. A switch takes `1` or `0`.

| Variable | Default | Meaning |
|---|---|---|
"""


def render() -> str:
    return _INTRODUCTION + "".join(_row(*field) for field in Config.model_fields.items())


def _row(name: str, field: FieldInfo) -> str:
    variable = field.validation_alias or f"AGENTSERVE_{name.upper()}"
    default = int(field.default) if isinstance(field.default, bool) else field.default
    if isinstance(default, frozenset):
        default = ",".join(sorted(default)) or None
    meaning = " ".join((field.description or "").split()).replace("|", "\\|")
    return f"| `{variable}` | {'unset' if default is None else f'`{default}`'} | {meaning} |\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(render(), encoding="utf-8")
