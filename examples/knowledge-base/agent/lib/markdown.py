"""Pages as people read them."""

import re
from collections.abc import Mapping
from itertools import groupby
from urllib.parse import quote

from .pages import Page

_MARKUP = re.compile(r"[\\`*_~\[\]<>&#$]")
_LIST_MARKER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+]))")


def page(page: Page) -> str:
    facts = [f"- {_plain(fact.text)} *({_plain(fact.by)}, {fact.on})*" for fact in page.facts]
    return "\n".join([f"# {_plain(page.title)}\n", *facts, ""])


def index(pages: Mapping[str, Page]) -> str:
    lines = ["# Knowledge base"]
    for kind, names in groupby(sorted(pages), lambda name: name.partition("/")[0]):
        lines.append(f"\n## {kind.title()}\n")
        lines += [f"- [{_plain(pages[name].title)}]({quote(name)})" for name in names]
    return "\n".join([*lines, "" if pages else "\nThere are no pages yet.\n"])


def _plain(text: str) -> str:
    """A model's words on one line, where they can start no markup."""
    return _LIST_MARKER.sub(r"\1\\", _MARKUP.sub(r"\\\g<0>", " ".join(text.split())))
