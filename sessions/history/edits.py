"""Tells the model that a call ran with another input than the one it wrote."""

import json
from typing import Any


def edit_note(input: Any) -> str:
    """It goes before the call's result."""
    ran = json.dumps(input, ensure_ascii=False)
    return f"[An approver changed this call's input. The approved input was {ran}.]\n"
