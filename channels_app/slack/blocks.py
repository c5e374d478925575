"""The pieces of Block Kit that cards and dialogs are made of."""

import re
from typing import Any

from agentserve.integrations.slack.text import escape

Block = dict[str, Any]


def verbatim(text: str) -> Block:
    """Rich text is the one kind of block whose content Slack does not parse. `text` has JSON."""
    # The same JSON, with no character that Slack could take for the start of a mention.
    text = re.sub("<(?=[!@])", r"\\u003c", text)
    code = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [code]}


def button(label: str, action_id: str, value: str) -> Block:
    return {"type": "button", "text": plain(label), "action_id": action_id, "value": value}


def section(text: Block) -> Block:
    return {"type": "section", "text": text}


def aside(text: str) -> Block:
    return {"type": "context", "elements": [mrkdwn(text)]}


def plain(text: str) -> Block:
    return {"type": "plain_text", "text": text, "emoji": False}


def mrkdwn(text: str) -> Block:
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def link(url: str, label: str) -> str:
    return f"<{escape(url)}|{label}>"
