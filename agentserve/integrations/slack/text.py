"""Escapes and splits text for Slack, so that outside text never notifies anyone."""

import html
import re
from typing import Any

# Slack advises 4,000 characters for a message, and refuses a longer `text` in an update.
MAX_CHARS = 3900

# `<!channel>` and `<@U1>`, but not the `<!--` and `<!DOCTYPE` that a code block may hold.
_TOKEN = re.compile(r"<(?=@|!(?!--|\[|(?i:doctype)))")
# Not in an address. Only ASCII counts as a word, since some languages put no space around one.
_BARE = re.compile(
    r"(?<![^\W_])@(?=(?:channel|everyone|group|here)(?![^\W_]))|(?<=\]\()@", re.I | re.ASCII
)
_LAST_WORD = re.compile(r"(?<=\s)\S*\Z")
# Some languages have no spaces.
_UNFINISHED = re.compile(r"(?:<!?|<![A-Za-z-]{1,6}|<?@[A-Za-z]{0,8})\Z")
_FENCE = re.compile(r"^ {0,3}(`{3,20}|~{3,20})([^`\n]{0,40})$", re.MULTILINE)
_MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_WORD_JOINER = "\u2060"


def escape(text: str) -> str:
    """For `text` and mrkdwn fields."""
    return _BARE.sub(f"@{_WORD_JOINER}", html.escape(text, quote=False))


def neutralize_mentions(markdown: str) -> str:
    """For Markdown fields, where escaping every `<` and `&` would spoil code and links."""
    return _BARE.sub(f"@{_WORD_JOINER}", _TOKEN.sub("&lt;", markdown))


def settled(text: str) -> str:
    """Return a growing text without its last word, which more characters could make a mention."""
    near_end = max(len(text) - 40, 0)
    unfinished = _LAST_WORD.search(text, near_end) or _UNFINISHED.search(text, near_end)
    return text[: unfinished.start()] if unfinished else text


def cut(text: str, start: int) -> int:
    """Return where the message that begins at `start` must end, at a break if there is one."""
    end = min(len(text), start + MAX_CHARS)
    while (excess := len(escape(piece(text, start, end))) - MAX_CHARS) > 0:
        end -= max(excess // 5, 1)  # Escaping makes at most five characters of one.
    if end == len(text):
        return end
    for gap in ("\n\n", "\n", " "):
        if (found := text.rfind(gap, (start + end) // 2, end)) > start:
            return found + len(gap)
    return end


def piece(text: str, start: int, end: int, *, closed: bool = True) -> str:
    """Return a stretch of Markdown that stands alone: a code block that it cuts is fenced again."""
    before, after = _open_fence(text[:start]), _open_fence(text[:end])
    opening = f"{before[0]}\n" if before else ""
    closing = f"\n{after[1]}" if after and closed else ""
    return opening + text[start:end] + closing


def split(text: str) -> list[str]:
    pieces, start = [], 0
    while text[start:].strip():
        end = cut(text, start)
        pieces.append(piece(text, start, end))
        start = end
    return [each for each in pieces if each.strip()]


def as_plain_message(text: str) -> dict[str, Any]:
    """For words that hold a name from outside, which must not become a link or a mention."""
    shown = {"type": "plain_text", "text": text[:3000], "emoji": False}
    return {"text": escape(text[:700]), "blocks": [{"type": "section", "text": shown}]}


def as_message(markdown: str) -> dict[str, Any]:
    """Return the fields of a message. `text` is what notifications and screen readers show."""
    return {
        "text": escape(markdown),
        "blocks": [{"type": "markdown", "text": neutralize_mentions(markdown)}],
    }


def readable(text: str, own_id: str) -> str:
    """Return a Slack message as its author typed it, without a mention of the app at its start."""

    def spell(markup: re.Match[str]) -> str:
        target, label = markup[1], markup[2]
        if target[:1] in ("@", "#", "!"):
            return target[0].replace("!", "@") + (label or target[1:]).lstrip("@")
        same = label in (None, "", target, target.partition(":")[2].lstrip("/"))
        return (label or target) if same else f"[{label}]({target})"

    text = re.sub(rf"\A\s*<@{re.escape(own_id)}(?:\|[^>]*)?>[:,]?", "", text)
    text = _MARKUP.sub(spell, text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def _open_fence(text: str) -> re.Match[str] | None:
    opened = None
    for fence in _FENCE.finditer(text):
        if opened is None:
            opened = fence
        elif fence[1].startswith(opened[1]) and not fence[2].strip():
            opened = None
    return opened
