"""The playground's template tags: `{% load playground %}`."""

import json
import re
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from agentserve.access.groups import missing_groups
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.console import display
from agentserve.console.approvals.caller_card import ShownCard, shown_cards
from agentserve.console.playground.markdown import render, render_code
from agentserve.console.playground.session_list import STATUSES
from agentserve.providers.types import AssistantMessage, Message, UserMessage
from agentserve.sdk import events
from agentserve.sdk.principals import PERSON, is_end_user
from agentserve.transcript.entries import TurnOutcome
from evals.results import Attempt
from sessions.api.downloads import PICTURE_TYPES
from sessions.approvals.rules import visible_to
from sessions.history.costs import session_cost
from sessions.history.turn_state import TurnState
from sessions.models import Session, Turn

register = template.Library()
register.filter("markdown", render)
register.filter("duration", display.duration)
register.filter("moment", display.moment)
register.filter("visible", display.visible)
register.filter("typed", display.typed)
register.filter("spelled_out", display.spelled_out)
register.filter("missing_groups", missing_groups)
register.filter("to_json", lambda value: json.dumps(value))

_LIKE_JSON = re.compile(r'true$|false$|null$|[-+.\deE]+$|["\[{]')
_PERCENT = re.compile(r"\b(\d{1,3})% of ")


@register.simple_tag(takes_context=True)
def link(context: template.Context, **changes: Any) -> str:
    return str(context["playground"].link(**changes))


@register.simple_tag(takes_context=True)
def ratings_of(context: template.Context, turn_id: str) -> object:
    return context["playground"].ratings.get(turn_id, {})


@register.simple_tag(takes_context=True)
def card_of(context: template.Context, asked: events.ApprovalRequested) -> ShownCard | None:
    """Someone may read a session and yet not be in the groups that its request is for."""
    playground = context["playground"]
    rows = visible_to(playground.caller).select_related("session")
    row = rows.filter(session=asked.child_session_id or playground.session, call_id=asked.call_id)
    return next(iter(shown_cards(playground.caller, row)), None)


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', name)


@register.simple_tag
def attachment_rules() -> SafeString:
    """The attributes by which the chat box refuses a file before it is sent."""
    config = get_config()
    return format_html(
        'data-max-files="{}" data-max-bytes="{}" data-max-body-bytes="{}" data-pictures="{}"',
        config.max_attachments,
        config.max_attachment_bytes,
        config.max_body_bytes,
        " ".join(sorted(PICTURE_TYPES)),
    )


@register.filter
def files_link(session: Session) -> str:
    """The address of a session's Files tab, if the server has a playground."""
    query = f"sessionId={session.id}&view=files"
    return f"{catalog.prefix(session.agent)}/playground?{query}" if get_config().playground else ""


@register.filter
def is_picture(file: events.FileRef) -> bool:
    return file.media_type in PICTURE_TYPES


@register.filter
def end_user_id(principal: str | None) -> str:
    return principal.removeprefix(PERSON) if principal and is_end_user(principal) else ""


@register.filter
def dollars(usd: float | None) -> str:
    return "price unknown" if usd is None else display.dollars(usd)


@register.filter
def code(value: object, most_chars: int | None = None) -> SafeString:
    """A block of highlighted JSON, or of plain text for a string."""
    plain = isinstance(value, str)
    text = str(value) if plain else display.as_json(value)
    if most_chars and len(text) > most_chars:
        text = f"{text[:most_chars]}\n… {len(text) - most_chars:,} more characters: see Inspect."
    return render_code(text, "" if plain else "json")


@register.filter
def one_line(value: object) -> str:
    """A call's input in one short line."""
    if isinstance(value, dict):
        value = ", ".join(
            f"{name}: {json.dumps(part, ensure_ascii=False)[:80]}" for name, part in value.items()
        )
    return display.spelled_out(str(value)[:160])


@register.filter
def arguments(value: dict[str, Any]) -> list[tuple[str, str]]:
    """Lay out what a person approves, so that nothing is hidden or passes for another type."""
    return [(display.spelled_out(name), argument(part)) for name, part in value.items()]


@register.filter
def argument(value: object) -> str:
    return display.spelled_out(_spell(value))


@register.filter
def metrics(attempt: Attempt) -> list[tuple[str, float]]:
    """In a template, `.items` would give a metric of that name."""
    return list(attempt.metrics.items())


@register.filter
def role(message: Message) -> str:
    return {UserMessage: "User", AssistantMessage: "Assistant"}.get(type(message), "Tool result")


@register.filter
def percent(progress: str) -> str:
    found = _PERCENT.search(progress)
    return found[1] if found else ""


@register.filter
def status_key(session: Session) -> str:
    """The key in `STATUSES` that describes a session."""
    return {"": session.status, "message": "idle"}.get(session.waiting_for, session.waiting_for)


@register.filter
def status_label(session: Session) -> str:
    return STATUSES[status_key(session)][0]


@register.filter
def totals(session: Session) -> TurnState:
    return session_cost(session.id)[0]


@register.filter
def turn_usage(outcome: TurnOutcome) -> events.TurnCompleted | TurnState | None:
    """What a turn used. The event of one that failed or was stopped does not say."""
    if outcome.turn.completed:
        return outcome.turn.completed
    paid = Turn.objects.filter(uid=outcome.turn.id or "", input_tokens__gt=0)
    if not (outcome.turn.started and (row := paid.first())):
        return None
    usage = events.Usage(input_tokens=row.input_tokens, output_tokens=row.output_tokens)
    return TurnState(usage=usage, cost_usd=row.cost_usd)


def _spell(value: object) -> str:
    if isinstance(value, str) and value and value == value.strip() and not _LIKE_JSON.match(value):
        return value
    return display.as_json(value)
