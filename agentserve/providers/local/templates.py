"""The chat templates of the SmolLM models."""

from importlib.resources import files

_FOLDER = files("agentserve.providers.local")
_SMOLLM = (_FOLDER / "smollm.jinja").read_text("utf-8")

SMOLLM2 = "{%- set smollm3 = false -%}" + _SMOLLM
SMOLLM3 = "{%- set smollm3 = true -%}" + _SMOLLM
SMOLVLM = (_FOLDER / "smolvlm.jinja").read_text("utf-8")
