"""Values as a person reads them. Outside text is escaped here, and nothing in it can hide."""

import json
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from agentserve.transcript.entries import PAST_TENSE

if TYPE_CHECKING:
    import regex

_TONES = {
    "good": ("completed", "approved", "answered", "active"),
    "busy": ("running", "queued", "requested"),
    "wait": ("pending", "needs approval", "needs an answer", "waiting", "unknown", "retrying"),
    "bad": ("failed", "turn failed", "missed", "denied", "revoked", "locked", "blocked"),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}

DECISIONS = {"": "pending", **PAST_TENSE, "answer": "answered"}


def badge(word: str) -> SafeString:
    return format_html('<span class="c-badge c-{}">{}</span>', _TONE_OF.get(word, "plain"), word)


def decision(verb: str, by: str | None, reason: str | None = None) -> str:
    outcome = DECISIONS[verb].capitalize()
    return outcome + (f" by {by}" if by else "") + (f": {reason}" if reason else "")


def dollars(amount: float | None, unknown_turns: int = 0) -> str:
    """A sum that leaves out turns with no known price is a lower bound."""
    if amount is None or (unknown_turns and not amount):
        return "unknown"
    if 0 < amount < 0.0001:
        return "≥ $0.0000" if unknown_turns else "< $0.0001"
    figure = f"${amount:.4f}" if 0 < amount < 1 else f"${amount:,.2f}"
    return f"≥ {figure}" if unknown_turns else figure


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "\N{EN DASH}"
    seconds = round(milliseconds / 1000)
    if seconds >= 3600:
        return f"{seconds // 3600} h {seconds // 60 % 60} min"
    if seconds >= 60:
        return f"{seconds // 60} min {seconds % 60} s"
    return f"{milliseconds / 1000:.1f} s" if milliseconds >= 1000 else f"{milliseconds:.0f} ms"


def moment(at: datetime) -> SafeString:
    return format_html(
        '<time datetime="{}">{} UTC</time>', at.isoformat(), f"{at.astimezone(UTC):%Y-%m-%d %H:%M}"
    )


def visible(text: str) -> SafeString:
    """Escape text, and name each character that draws nothing or reorders its neighbours."""
    marked = '<mark class="c-hidden">{}</mark>'.format
    return mark_safe(_hidden().sub(lambda run: marked(_name(run)), str(escape(text))))


def cell(text: str) -> SafeString:
    """As `visible`, cut to one line of a list."""
    return format_html('<span class="c-cell">{}</span>', visible(text))


def spelled_out(text: str) -> str:
    """As `visible`, in plain text."""
    return _hidden().sub(lambda run: f"[{_name(run)}]", text)


def fields(value: Any) -> SafeString:
    """Lay out a tool's input."""
    if not (isinstance(value, dict) and value):
        return typed(value)
    rows = ((visible(name), typed(item)) for name, item in value.items())
    return format_html(
        '<dl class="c-fields">{}</dl>', format_html_join("", "<dt>{}</dt><dd>{}</dd>", rows)
    )


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def typed(value: Any) -> SafeString:
    """One value of a tool's input. Quotes tell the text "12" from the number."""
    if isinstance(value, str):
        return format_html('<span class="c-value c-string">{}</span>', visible(value))
    return format_html('<span class="c-value">{}</span>', visible(as_json(value)))


@cache
def _hidden() -> "regex.Pattern[str]":
    import regex

    kinds = r"\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\N{BRAILLE PATTERN BLANK}"
    return regex.compile(rf"(?![ \n])([{kinds}])\1*")


def _name(run: "regex.Match[str]") -> str:
    times = f" \N{MULTIPLICATION SIGN}{len(run[0])}" if len(run[0]) > 1 else ""
    return f"U+{ord(run[1]):04X}{times}"
