"""The message for an approval or a question. It is drawn from what is stored alone."""

import json
import re
from typing import Any, NamedTuple

from agentserve.access.models import SlackAccount
from agentserve.integrations.slack.text import as_message, escape, split
from agentserve.sdk.slack.options import SlackOptions
from channels_app.approval_text import card_url, facts, labelled_fields, one_line
from channels_app.slack.blocks import Block, aside, button, link, mrkdwn, plain, section, verbatim
from sessions.approvals.card import Card
from sessions.models import Approval

APPROVE, DENY, REVIEW = "agentserve_approve", "agentserve_deny", "agentserve_review"
ANSWER = "agentserve_answer"
PRINCIPAL = "slack:"

MAX_INPUT_CHARS = 8000
_MAX_BUTTONS = 25
_MAX_LABEL_CHARS = 75
_OUTCOMES = {
    "approve": ":white_check_mark: Approved",
    "deny": ":no_entry_sign: Denied",
    "answer": ":speech_balloon: Answered",
    "cancel": "Cancelled",
    "expire": "Expired, and so denied",
}


class Shown(NamedTuple):
    """What a button or a dialog is about, down to the revision of the input that it showed."""

    call_id: str
    revision: int
    session_id: str

    @classmethod
    def write(cls, row: Approval) -> str:
        return f"{row.call_id} {row.revision} {row.session_id}"

    @classmethod
    def read(cls, value: str) -> "Shown":
        """A card of an earlier release names only its call, which is in its thread's session."""
        call_id, revision, session_id = [*value.split(" "), "", ""][:3]
        return cls(call_id, int(revision or 0), session_id)


def thread_card(row: Approval, settings: SlackOptions, agent: str) -> dict[str, Any]:
    """The card in the conversation that asked, which people outside the groups may read."""
    # A channel's approvers are its own agent's, and have no say over a peer's call.
    can_press = row.session.agent == agent and _has_deciders(row, settings)
    if not row.groups:
        return _approval_card(row, can_press, with_messages=False)
    groups = escape(one_line(" or ".join(row.groups), 200))
    heading = f"The agent has asked {groups} for an approval."
    if row.decision:
        last = aside(_OUTCOMES[row.decision])
    elif can_press:
        last = {"type": "actions", "elements": [button("Review", REVIEW, Shown.write(row))]}
    else:
        last = _decide_elsewhere(row)
    return {"text": heading, "blocks": [section(mrkdwn(heading)), last]}


def channel_card(row: Approval, settings: SlackOptions) -> dict[str, Any]:
    """The card in a channel that an administrator has chosen for such requests."""
    return _approval_card(row, _has_deciders(row, settings), with_messages=True)


def details(card: Card, *, with_messages: bool) -> tuple[list[Block], bool]:
    """Return the blocks that describe a request, and whether they show all of its input."""
    row = card.approval
    blocks = [section(mrkdwn(_heading(row)))]
    if sentence := one_line(row.summary, 2000):
        blocks.append(section(plain(sentence)))
    if about := one_line(row.description, 500):
        blocks.append(aside(escape(about)))
    fields = "\n".join(f"{label}: {value}" for label, value in labelled_fields(card))
    if not (whole := len(fields) <= MAX_INPUT_CHARS):
        where = link(card_url(row), "Read it here")
        blocks.append(aside(f"Its input is too long for Slack. {where}."))
    elif fields:
        blocks.append(verbatim(fields))
    for message in card.messages if with_messages else ():
        speaker = "Agent" if message.role == "agent" else "User"
        speaker += ", after the request" if message.after_request else ""
        blocks.append(section(plain(f"{speaker}: {one_line(message.text, 500)}")))
    if known := facts(card):
        blocks.append({"type": "context", "elements": [mrkdwn(escape(fact)) for fact in known]})
    return blocks, whole


def _approval_card(row: Approval, can_press: bool, *, with_messages: bool) -> dict[str, Any]:
    blocks, whole = details(Card(row), with_messages=with_messages)
    if row.decision:
        blocks.append(_outcome(row))
    elif can_press:
        value, yes = Shown.write(row), "Confirm" if row.by == Approval.By.USER else "Approve"
        # Nobody should approve what they were not shown.
        buttons = [button(yes, APPROVE, value) | {"style": "primary"}] * whole
        buttons += [button("Edit", REVIEW, value)] * (whole and bool(row.editable))
        buttons += [button("Deny", DENY, value) | {"style": "danger"}]
        blocks.append({"type": "actions", "elements": buttons})
    else:
        blocks.append(_decide_elsewhere(row))
    return {"text": _heading(row), "blocks": blocks}


def _heading(row: Approval) -> str:
    asker = f"The subagent {row.session.subagent or row.session.agent}"
    who = escape(asker) if row.session.parent_id else "The agent"
    return f"{who} asks to run `{escape(row.tool_name)}`."


def _has_deciders(row: Approval, settings: SlackOptions) -> bool:
    if row.by == Approval.By.USER:
        return True
    named_will_do = bool(settings.approvers) and not row.groups and row.count == 1
    return named_will_do or SlackAccount.objects.exists()


def _decide_elsewhere(row: Approval) -> Block:
    return aside(f"Nobody may approve in Slack. {link(card_url(row), 'Decide it here')}.")


def options_of(row: Approval) -> list[str]:
    return [str(option) for option in json.loads(row.input).get("options", [])]


def question_card(row: Approval, url: str) -> dict[str, Any]:
    options = options_of(row)
    as_buttons = len(options) <= _MAX_BUTTONS and all(
        0 < len(option.strip()) <= len(escape(option)) <= _MAX_LABEL_CHARS for option in options
    )
    listed = "" if as_buttons else "".join(f"\n- {option}" for option in options)
    first, *rest = split(f"{json.loads(row.input)['question']}\n{listed}".strip()) or ["?"]
    message = as_message(first)
    if rest:
        message["blocks"].append(aside(f"{link(url, 'Read the rest')}."))
    if row.decision:
        message["blocks"].append(_outcome(row))
        return message
    if options and as_buttons:
        buttons = [
            button(escape(each), f"{ANSWER}:{n}", row.call_id) for n, each in enumerate(options)
        ]
        message["blocks"].append({"type": "actions", "elements": buttons})
    message["blocks"].append(aside("Reply in this thread to answer."))
    return message


def _outcome(row: Approval) -> Block:
    member = re.fullmatch(rf"{PRINCIPAL}([A-Z0-9]+)", row.decided_by)
    # An edit notifies nobody, and this is the one mention that the app itself writes.
    who = f"<@{member[1]}>" if member else escape(row.decided_by)
    reason = row.reason if len(row.reason) <= 400 else f"{row.reason[:400]}…"
    by, because = f" by {who}" * bool(who), f": {escape(reason)}" * bool(reason)
    return aside(f"{_OUTCOMES[row.decision]}{by}{because}")
