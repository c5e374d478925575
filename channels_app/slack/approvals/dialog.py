"""The dialog in which one approver reads a request, changes its fields and decides it.

Slack waits three seconds for a dialog to open or be answered, so neither goes through the inbox.
A decision is committed before Slack is told to close the dialog.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agentserve.integrations.slack.api import SlackError
from agentserve.integrations.slack.text import escape
from agentserve.text.sanitize import clean
from agentserve.text.schema_fields import Field, UnreadableFields, fields_of, read_edits
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from channels_app.approval_text import one_line
from channels_app.slack import cards
from channels_app.slack.approvals import decisions
from channels_app.slack.blocks import Block, plain
from channels_app.slack.bot import SlackBot
from channels_app.slack.cards import Shown
from channels_app.slack.threads import thread_key
from sessions.approvals.card import Card
from sessions.models import Approval

_CALLBACK = "agentserve_decide"
_MAX_FIELDS = 50
_MAX_TYPED_CHARS = 3000
_MAX_CHOICES = 100


async def open_dialog(bot: SlackBot, press: Mapping[str, Any], trigger_id: str) -> None:
    """`press` has the fields that the filter reads from a button's envelope."""
    try:
        view = await in_pool(_view, bot, press["user"], Shown.read(press["callId"]))
        await bot.api.call("views.open", patient=False, trigger_id=trigger_id, view=view)
    except (Refusal, SlackError) as error:
        again = " Press the button again." * isinstance(error, SlackError)
        thread = bot.thread(thread_key(press["channel"], press["thread"]))
        with suppress(SlackError):
            await thread.post_ephemeral(press["user"], escape(f"{error}{again}"))


def submit(bot: SlackBot, payload: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the errors that keep the dialog open, or None to close it."""
    view = payload["view"]
    if view["callback_id"] != _CALLBACK:
        return None
    shown = Shown.read(view["private_metadata"])
    given = {block: _value(state["value"]) for block, state in view["state"]["values"].items()}
    reason = given.get("reason") or None
    try:
        row = decisions.find(shown)
        decisions.decider(bot, payload["user"]["id"], row)
        if given["decision"] == "approve":
            edits = _edits(row, given)
            decisions.decide_as(bot, payload["user"]["id"], shown, "approve", reason, edits)
        else:
            decisions.decide_as(bot, payload["user"]["id"], shown, "deny", reason)
    except UnreadableFields as error:
        errors = {_block_id(row, name): problem for name, problem in error.problems.items()}
    except Refusal as refusal:
        errors = {"decision": str(refusal)}
    else:
        return None
    return {
        "response_action": "errors",
        "errors": {block: one_line(problem, 1000) for block, problem in errors.items()},
    }


def _view(bot: SlackBot, member: str, shown: Shown) -> dict[str, Any]:
    row = decisions.find(shown)
    decisions.decider(bot, member, row)
    card = Card(row)
    blocks, whole = cards.details(card, with_messages=True)
    labels = {field.name: field.label for field in card.fields}
    for field in _editable(row) if whole else ():
        if control := _control(field, field.write(row.fields.get(field.name))):
            blocks.append(_input(_block_id(row, field.name), labels[field.name], control))
            if hint := one_line(field.description, 500):
                blocks[-1]["hint"] = plain(hint)
    options = [_option("Approve", "approve")] * whole + [_option("Deny", "deny")]
    choice = {"type": "radio_buttons", "options": options}
    blocks.append(_input("decision", "Decision", choice) | {"optional": False})
    blocks.append(_input("reason", "Reason", {"type": "plain_text_input"}))
    return {
        "type": "modal",
        "callback_id": _CALLBACK,
        "private_metadata": Shown.write(row),
        "title": plain("Decide a request"),
        "submit": plain("Decide"),
        "blocks": blocks,
    }


def _editable(row: Approval) -> list[Field]:
    return [field for field in fields_of(row.schema) if field.name in row.editable][:_MAX_FIELDS]


def _block_id(row: Approval, name: str) -> str:
    """A field's name may be longer than Slack allows."""
    return f"field:{row.editable.index(name)}"


def _is_menu(field: Field) -> bool:
    return 0 < len(field.choices) <= _MAX_CHOICES


def _control(field: Field, text: str) -> Block | None:
    """Return None for a value that Slack cannot hold, which then stays as it is."""
    if _is_menu(field):
        options = [_option(label, str(n)) for n, (_, label) in enumerate(field.choices)]
        menu = {"type": "static_select", "options": options}
        values = [value for value, _ in field.choices]
        return menu | {"initial_option": options[values.index(text)]} if text in values else menu
    if len(text) > _MAX_TYPED_CHARS:
        return None
    box = {"type": "plain_text_input", "multiline": field.control == "json" or "\n" in text}
    return box | {"initial_value": text} if text else box


def _edits(row: Approval, given: Mapping[str, str]) -> dict[str, Any]:
    fields, typed = _editable(row), {}
    for field in fields:
        if (text := given.get(_block_id(row, field.name))) is None:
            continue
        if _is_menu(field) and text:
            text = field.choices[int(text)][0]
        # Slack may trim a value that nobody touched.
        if text.strip() != field.write(row.fields.get(field.name)).strip():
            typed[field.name] = text
    return read_edits(fields, row.fields, typed)


def _value(state: Mapping[str, Any]) -> str:
    return str(clean((state.get("selected_option") or state).get("value") or ""))


def _input(block_id: str, label: str, control: Block) -> Block:
    return {
        "type": "input",
        "block_id": block_id,
        "label": plain(one_line(label, 200) or "Value"),
        "element": control | {"action_id": "value"},
        "optional": True,
    }


def _option(label: str, value: str) -> Block:
    return {"text": plain(one_line(label, 70) or "(empty)"), "value": value}
