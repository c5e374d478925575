"""Writes Block Kit blocks as mrkdwn, the markup that a message's `text` has."""

import html
from collections.abc import Mapping
from typing import Any

Block = Mapping[str, Any]

_MENTIONS = {
    "user": ("@", "user_id"),
    "channel": ("#", "channel_id"),
    "usergroup": ("@", "usergroup_id"),
    "broadcast": ("!", "range"),
}


def objects(listed: Any) -> list[Block]:
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def mrkdwn_of(blocks: Any, between: str = "\n") -> str:
    texts = (_text(block) for block in objects(blocks))
    return between.join(text.rstrip("\n") if between else text for text in texts if text)


def _text(block: Block) -> str:
    """A kind that Slack adds later is read by the fields that all kinds keep their words in."""
    kind, text, elements = str(block.get("type")), block.get("text"), block.get("elements")
    if kind in _MENTIONS:
        sign, field = _MENTIONS[kind]
        return f"<{sign}{block.get(field)}>"
    match kind:
        case "actions" | "input":
            return ""
        case "link":
            return f"<{_escaped(block.get('url'))}|{_escaped(text)}>"
        case "emoji":
            return f":{block.get('name')}:"
        case "date":
            return _escaped(block.get("fallback") or block.get("timestamp"))
        case "image":
            return f"[An image: {_escaped(block.get('alt_text'))}]"
        case "context":
            return mrkdwn_of(elements, " ")
        case "table":
            return "\n".join(" | ".join(map(_cell, row)) for row in block.get("rows") or ())
        case "rich_text_section":
            return mrkdwn_of(elements, "")
        case "rich_text_preformatted":
            return f"```\n{mrkdwn_of(elements, '')}\n```"
        case "rich_text_quote":
            return "\n".join(f"&gt; {line}" for line in mrkdwn_of(elements, "").splitlines())
        case "rich_text_list":
            return _list(block)
        case "mrkdwn" if isinstance(text, str):
            return text
        case "plain_text" if isinstance(text, str):
            return _escaped(html.unescape(text))
    if isinstance(text, str):
        return _escaped(text)
    parts = [block.get(field) for field in ("title", "text", "description")]
    return mrkdwn_of([*parts, *objects(block.get("fields")), *objects(elements)])


def _list(block: Block) -> str:
    ordered, indent = block.get("style") == "ordered", "  " * (block.get("indent") or 0)
    items = enumerate(objects(block.get("elements")), 1 + (block.get("offset") or 0))
    return "\n".join(f"{indent}{f'{n}.' if ordered else '-'} {_text(item)}" for n, item in items)


def _cell(cell: Any) -> str:
    return " ".join(mrkdwn_of([cell]).split())


def _escaped(text: Any) -> str:
    return html.escape(str(text or ""), quote=False)
