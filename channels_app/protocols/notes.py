"""What a protocol has no field for, in words that a chat window shows."""

import re

from agentserve.sdk import events
from sessions.api.downloads import PICTURE_TYPES
from sessions.attachments.links import link_to
from sessions.history.turn_state import Ask

WITHDRAWN = "[The text above was cut short and is withdrawn.]"

_MARKDOWN = re.compile(r"[\\`*_\[\]<>()!]")


def note_for(data: events.EventData, origin: str) -> str:
    match data:
        case events.FileCreated():
            mark = "!" if data.media_type in PICTURE_TYPES else ""
            return f"{mark}[{_escaped(data.name)}]({origin}{link_to(data)})"
        case events.FileUnreadable():
            return f"[{_escaped(data.name)} could not be read. {_escaped(data.message)}]"
    return ""


def request_in_words(ask: Ask) -> str:
    if isinstance(ask, events.QuestionRequested):
        return "\n".join([ask.question, *(f"- {option}" for option in ask.options)])
    needs = "your confirmation" if ask.policy.by == "user" else "a person's approval"
    return (
        f"[The call of `{ask.tool_name}` is waiting for {needs}, and has not run. "
        "A message in this chat cannot approve it.]"
    )


def sources_in_words(end: events.TurnCompleted) -> list[str]:
    """Return a paragraph that explains the reply's markers, if it has any."""
    lines = [
        f"- [{each.number}] {_escaped(each.title)} ({_escaped(each.source)}"
        + (f", page {each.page})" if each.page else ")")
        for each in end.citations
    ]
    return ["\n".join(["Sources:", *lines])] if lines else []


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))
