"""Puts the generated part of a page between its two comments, and leaves the rest as written."""

from agentserve.cli.reference import commands, events, settings
from agentserve.manual.pages import pages

COMMAND = "python -P -m agentserve.cli.reference"
GENERATORS = {"cli": commands.render, "events": events.render, "settings": settings.render}

_START = f"<!-- Generated: {COMMAND} -->\n"
_END = "<!-- Generated up to here -->\n"


def regenerated(name: str) -> str:
    before, rest = pages()[name].file.read_text(encoding="utf-8").split(_START)
    _, after = rest.split(_END)
    return f"{before}{_START}\n{GENERATORS[name]()}\n\n{_END}{after}"
