"""The message for an approval or a question. It is drawn from the stored row alone."""

import json
import re
from typing import Any

from agentserve.integrations.slack.text import as_message, escape, split
from agentserve.text.sanitize import visible_json
from sessions.models import Approval

APPROVE, DENY, ANSWER = "agentserve_approve", "agentserve_deny", "agentserve_answer"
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

Block = dict[str, Any]


def card(row: Approval, approvers: tuple[str, ...], url: str) -> dict[str, Any]:
    """`url` is the session's page. The row's own session is a subagent's, if it has a parent."""
    if row.kind == Approval.Kind.QUESTION:
        return _question(row, url)
    asker = f"The subagent {row.session.subagent or row.session.agent}"
    who = escape(asker) if row.session.parent_id else "The agent"
    heading = f"{who} asks to run `{escape(row.tool_name)}`."
    blocks: list[Block] = [{"type": "section", "text": _mrkdwn(heading)}]
    # The same JSON, with no character that Slack could take for the start of a mention.
    shown = re.sub("<(?=[!@])", r"\\u003c", visible_json(json.loads(row.input), indent=2))
    fits = len(shown) <= MAX_INPUT_CHARS
    if fits:
        blocks.append(_verbatim(shown))
    else:
        blocks.append(_aside(f"Its input is too long for Slack. {_link(url, 'Read it here')}."))
    if row.decision:
        blocks.append(_outcome(row))
    elif approvers:
        # Nobody should approve what they were not shown.
        buttons = [_button("Approve", APPROVE, row) | {"style": "primary"}] * fits
        buttons += [_button("Deny", DENY, row) | {"style": "danger"}]
        blocks.append({"type": "actions", "elements": buttons})
    else:
        blocks.append(_aside(f"Nobody may approve in Slack. {_link(url, 'Decide it here')}."))
    return {"text": heading, "blocks": blocks}


def options_of(row: Approval) -> list[str]:
    return [str(option) for option in json.loads(row.input).get("options", [])]


def _question(row: Approval, url: str) -> dict[str, Any]:
    options = options_of(row)
    as_buttons = len(options) <= _MAX_BUTTONS and all(
        0 < len(option.strip()) <= len(escape(option)) <= _MAX_LABEL_CHARS for option in options
    )
    listed = "" if as_buttons else "".join(f"\n- {option}" for option in options)
    first, *rest = split(f"{json.loads(row.input)['question']}\n{listed}".strip()) or ["?"]
    message = as_message(first)
    if rest:
        message["blocks"].append(_aside(f"{_link(url, 'Read the rest')}."))
    if row.decision:
        message["blocks"].append(_outcome(row))
        return message
    if options and as_buttons:
        buttons = [_button(escape(each), f"{ANSWER}:{n}", row) for n, each in enumerate(options)]
        message["blocks"].append({"type": "actions", "elements": buttons})
    message["blocks"].append(_aside("Reply in this thread to answer."))
    return message


def _outcome(row: Approval) -> Block:
    member = re.fullmatch(rf"{PRINCIPAL}([A-Z0-9]+)", row.decided_by)
    # An edit notifies nobody, and this is the one mention that the app itself writes.
    who = f"<@{member[1]}>" if member else escape(row.decided_by)
    reason = row.reason if len(row.reason) <= 400 else f"{row.reason[:400]}…"
    by, because = f" by {who}" * bool(who), f": {escape(reason)}" * bool(reason)
    return _aside(f"{_OUTCOMES[row.decision]}{by}{because}")


def _verbatim(text: str) -> Block:
    """Rich text is the one kind of block whose content Slack does not parse."""
    code = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [code]}


def _button(label: str, action_id: str, row: Approval) -> Block:
    text = {"type": "plain_text", "text": label}
    return {"type": "button", "text": text, "action_id": action_id, "value": row.call_id}


def _aside(text: str) -> Block:
    return {"type": "context", "elements": [_mrkdwn(text)]}


def _mrkdwn(text: str) -> Block:
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def _link(url: str, label: str) -> str:
    return f"<{escape(url)}|{label}>"
