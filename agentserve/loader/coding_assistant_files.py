"""Separates the files that agentserve writes for coding assistants from the agent's own.

Both live under the same names, `AGENTS.md` and `.agents/skills/`, so ours carry a mark.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentserve.harness.tools.skills import MAIN_FILE
from agentserve.text.text_files import decode_text

GUIDE = "AGENTS.md"
AGENTS_SKILLS, CLAUDE_SKILLS = ".agents/skills", ".claude/skills"

BEGIN, END = "<!-- agentserve: for coding assistants only -->", "<!-- agentserve: end -->"
STAMP = "<!-- Installed by agentserve for coding assistants: {} -->"
STAMPED = re.compile(STAMP.format("([0-9a-f]+)"))


def for_the_agent(guide: str) -> str:
    """An `AGENTS.md` without our section, which runs to the file's end if it is left open."""
    own, *marked = guide.split(BEGIN)
    return "".join([own, *(part.partition(END)[2] for part in marked)]).strip()


def assistant_files(root: Path) -> Iterator[Path]:
    """The files in an agent's folder that hold nothing for the agent."""
    guide = _text(root / GUIDE)
    if BEGIN in guide and not for_the_agent(guide):
        yield root / GUIDE
    for folder in (AGENTS_SKILLS, CLAUDE_SKILLS):
        skills = sorted((root / folder).glob(f"*/{MAIN_FILE}"))
        yield from (path for path in skills if STAMPED.search(_text(path)))


def _text(path: Path) -> str:
    with suppress(OSError):
        return decode_text(path.read_bytes(), "replace")
    return ""
