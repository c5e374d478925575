"""A stretch of a document's text as the model reads it, with the way to read on."""

import re

from agentserve.providers.files.withheld_files import READ_TOOL, label

START_CHARS = 20_000
PAGE_CHARS = 40_000

_CLOSING_TAG = re.compile(r"<(?=/file\b)", re.IGNORECASE)


def excerpt(name: str, file_id: str, text: str, offset: int, most: int) -> str:
    end = offset + most
    if end < len(text):  # Half a row or half a number would mislead.
        least = end - most // 4
        end = text.rfind("\n", least, end) + 1 or text.rfind(" ", least, end) + 1 or end
    # A document must not be able to close its tag, and go on in the user's name.
    shown = _CLOSING_TAG.sub("&lt;", text[offset:end]).removesuffix("\n")
    lines = [f"[The text of {label(name, file_id)}]", "<file>", shown, "</file>"]
    if end < len(text):
        lines.append(
            f"[That is up to character {end:,} of {len(text):,}. To read on, call {READ_TOOL} "
            f'with file="{file_id}" and offset={end}.]'
        )
    return "\n".join(lines)
