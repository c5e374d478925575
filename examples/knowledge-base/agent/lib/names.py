"""A page's name, which is also its path in a download and in a URL."""

import re
import unicodedata
from typing import Literal

from agentserve import ToolError

Kind = Literal["people", "systems", "decisions", "preferences"]

_MAX_CHARS = 60
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d")


def name_for(kind: Kind, title: str) -> str:
    """Only letters and digits of any script are kept, so no title can lead out of its folder."""
    folded = unicodedata.normalize("NFKC", title).casefold()
    # C, C++ and C# are three subjects.
    spelled = folded.replace("+", " plus ").replace("#", " sharp ")
    kept = "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in spelled)
    stem = "-".join(kept.split())
    if not 0 < len(stem) <= _MAX_CHARS:
        raise ToolError(f"A title needs 1 to {_MAX_CHARS} letters and digits.")
    return f"{kind}/{stem}{'-page' if _WINDOWS_DEVICE.fullmatch(stem) else ''}.md"
