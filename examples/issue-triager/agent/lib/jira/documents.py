"""Atlassian Document Format (ADF), in which the API takes and gives a comment."""

import re
from typing import Any

Document = dict[str, Any]

_INLINE = {"text", "mention", "emoji", "inlineCard", "status", "date"}


def document_of(text: str) -> Document:
    """Only text and line breaks, so nothing that the model writes can mention a person."""
    paragraphs = []
    for block in re.split(r"\n\s*\n", text.strip()):
        nodes: list[Document] = []
        # Jira refuses a text node that is empty.
        for line in filter(None, block.splitlines()):
            nodes += [{"type": "hardBreak"}, {"type": "text", "text": line}]
        paragraphs.append({"type": "paragraph", "content": nodes[1:]})
    return {"type": "doc", "version": 1, "content": paragraphs}


def text_of(node: Document | str | None) -> str:
    """A webhook has wiki markup in place of a document. The model can read that as it is."""
    if not isinstance(node, dict):
        return node or ""
    if node.get("type") in _INLINE:
        attributes = node.get("attrs", {})
        return str(node.get("text") or attributes.get("text") or attributes.get("url") or "")
    return "".join(map(text_of, node.get("content", []))).removesuffix("\n") + "\n"
