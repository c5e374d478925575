"""The token in the state root with which its owner's commands prove that they are local."""

import secrets
from pathlib import Path

FILE = "local.token"
PREFIX = "asl_"


def generate() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def read(state_root: Path) -> str | None:
    """Return nothing if no server has made it yet, or if this user may not read it."""
    try:
        return (state_root / FILE).read_text(errors="replace").strip() or None
    except OSError:
        return None
