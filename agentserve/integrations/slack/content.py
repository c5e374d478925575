"""Extracts the text of a Slack message, with its blocks, attachments and files."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from agentserve.integrations.slack.blocks import mrkdwn_of, objects
from agentserve.integrations.slack.text import readable

Message = Mapping[str, Any]


class SharedFile(TypedDict):
    id: str
    name: str


def files_of(message: Message) -> list[SharedFile]:
    """Its own files, and those of the messages that it forwards."""
    own = [file for file in objects(message.get("files")) if file.get("id")]
    found = [SharedFile(id=file["id"], name=_name(file)) for file in own]
    return found + [file for each in objects(message.get("attachments")) for file in files_of(each)]


def is_from_bot(message: Message) -> bool:
    return "bot_id" in message or not message.get("user")


def own_words(message: Message) -> str:
    """What its author wrote, in Slack's markup, without anything that is attached or forwarded."""
    text, blocks = message.get("text") or "", objects(message.get("blocks"))
    # Slack's editor gives the same words in both forms.
    if text and not is_from_bot(message) and all(b.get("type") == "rich_text" for b in blocks):
        return text
    # Beside blocks, `text` is for notifications. It may repeat them, sum them up or add to them.
    shown = mrkdwn_of(blocks)
    if shown and _letters(text) in _letters(shown):
        return shown
    return text if _letters(shown) in _letters(text) else f"{text}\n{shown}"


def text_of(message: Message, own_id: str) -> str:
    ours = message.get("user") == own_id
    parts = [readable((ours and message.get("text")) or own_words(message), own_id)]
    for each in objects(message.get("attachments")):
        if each.get("is_share") or each.get("is_msg_unfurl"):
            parts.append(_forwarded(each, own_id))
        # A bot often puts all that it has to say here. A person's are link previews or tables.
        elif is_from_bot(message) or not (each.get("from_url") or each.get("app_unfurl_url")):
            parts.append(readable("\n".join(filter(None, _attached(each))), own_id))
    files = objects(message.get("files"))
    parts += [f"[File: {_name(file)}]" for file in files]
    return "\n".join(filter(None, parts))


def _name(file: Message) -> str:
    return " ".join((file.get("name") or "A file").split())


def _attached(attachment: Message) -> Iterator[str]:
    told = [attachment.get(field) or "" for field in ("pretext", "title", "text")]
    for field in objects(attachment.get("fields")):
        told.append(": ".join(str(field[key]) for key in ("title", "value") if field.get(key)))
    told.append(mrkdwn_of(attachment.get("blocks")))
    yield from told if any(told) else [attachment.get("fallback") or ""]


def _forwarded(attachment: Message, own_id: str) -> str:
    """Every line is quoted, so that none can pass for the sender's own."""
    [wrapper, *_] = objects(attachment.get("message_blocks")) or [{}]
    blocks = (wrapper.get("message") or {}).get("blocks") or attachment.get("blocks")
    original = {name: attachment.get(name) for name in ("text", "attachments", "files")}
    if attachment.get("author_id"):
        original["user"] = attachment["author_id"]
    text = text_of(original | {"blocks": blocks}, own_id)
    text = text or readable(attachment.get("fallback") or "", own_id)
    author = " ".join((attachment.get("author_name") or "").split())
    heading = f"[Forwarded message from {author}]" if author else "[Forwarded message]"
    return "\n".join([heading, *(f"> {line}" for line in text.splitlines())])


def _letters(text: str) -> str:
    return re.sub(r"&(?:lt|gt|amp);|[\W_]", "", text)
