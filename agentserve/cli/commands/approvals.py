"""`approvals`: list the tool calls that wait for a person, and decide them."""

from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from agentserve.cli.chat.conversation import Conversation
from agentserve.cli.chat.printer import Printer
from agentserve.cli.options import Json
from agentserve.cli.remote.connection import LOCAL, Target, connect, target_options
from agentserve.cli.terminal import (
    CliError,
    UsageError,
    as_json,
    note,
    say,
    say_json,
    say_table,
    to_the_second,
)
from agentserve.client import AgentClient, ApiError
from agentserve.text.schema_fields import fields_of


@target_options()
def approvals(
    action: Annotated[
        Literal["list", "show", "approve", "deny"],
        Argument(metavar="ACTION", help="list, show, approve or deny."),
    ] = "list",
    call_id: Annotated[
        str | None, Argument(metavar="CALL_ID", help="The call to show or decide.")
    ] = None,
    reason: Annotated[
        str | None,
        Option("--reason", metavar="TEXT", help="Why. The model sees a denial's reason."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="FIELD=VALUE", help="Approve with this value instead. Repeats."),
    ] = None,
    revision: Annotated[
        int,
        Option("--revision", metavar="N", min=0, help="The edit that you read, if there was one."),
    ] = 0,
    tool: Annotated[
        str | None, Option("--tool", metavar="NAME", help="List only its calls.")
    ] = None,
    group: Annotated[
        str | None, Option("--group", metavar="NAME", help="List only what it may decide.")
    ] = None,
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """List pending approvals, or show, approve or deny one.

    After a decision it follows the turn until that ends or waits again; --json then prints the
    trajectory, as `run` does. For another caller's session it only records the decision.
    """
    if action == "list" and (call_id or reason):
        raise UsageError("A call id and --reason go with `approve` or `deny`.")
    if action != "list" and not call_id:
        raise UsageError(f"Say which call to {action}. `agentserve approvals` lists their ids.")
    if action != "list" and (tool or group):
        raise UsageError("--tool and --group go with `list`.")
    if action != "approve" and (changes or revision):
        raise UsageError("--set and --revision go with `approve`.")
    with connect(target) as agents:
        pending = [(a, each) for a in agents for each in a.agent_approvals(tool=tool, group=group)]
        if not call_id:
            _list(target, [{"agent": agent.slug, **approval} for agent, approval in pending], json)
            return
        for agent, call in pending:
            if call["callId"] != call_id:
                continue
            if action == "show":
                _show(target, agent.approval(call["sessionId"], call_id), json)
                return
            edit = {"input": _new_values(call, changes or []), "revision": revision}
            raise Exit(_decide(target, agent, call, action, reason, edit, json))
    raise CliError(
        f"No pending approval has the call id {call_id!r}: it may have been decided, cancelled or "
        "left to expire, or be for another group. `agentserve approvals` lists the pending ones."
    )


def _row(card: dict[str, Any]) -> tuple[str, ...]:
    ids = card["callId"], card["agent"], card["sessionId"]
    return *ids, to_the_second(card["expiresAt"]), card["toolName"], as_json(card["input"])


def _list(target: Target, pending: list[Any], json: bool) -> None:
    if json:
        say_json({"approvals": pending})
    elif pending:
        say_table(("CALL", "AGENT", "SESSION", "EXPIRES", "TOOL", "INPUT"), map(_row, pending))
        for problem in dict.fromkeys(row["problem"] for row in pending if row.get("problem")):
            note(problem)
        note(f"To decide: {target.command('approvals', 'approve', 'CALL')} (or show, or deny)")
    else:
        say("No approvals are pending.")


def _show(target: Target, card: Any, json: bool) -> None:
    if json:
        say_json(card)
        return
    policy, approvers = card["policy"], card["approvers"]
    rows = {
        "Tool": card["toolName"],
        "Description": card["description"],
        "Summary": card["summary"],
        "Asked by": f"{as_json(card['requesterName'])} ({card['requester']})",
        "Expires": to_the_second(card["expiresAt"]),
        "Groups": ", ".join(policy["groups"]),
        "Approvals": f"{len(approvers)} of {policy['count']} {', '.join(approvers)}".strip(),
        "Editable": ", ".join(policy["editable"]),
        "Requested": card["revision"] and as_json(card["requestedInput"]),
        "Input": as_json(card["input"]),
        "Problem": card["problem"],
    }
    # Each value keeps to one line, so that no text of a user's can pass for another row.
    for message in card["messages"]:
        when = ", after the request" if message["afterRequest"] else ""
        say(f"[{message['role']}{when}] {as_json(message['text'])}")
    for name, value in rows.items():
        if value:
            say(f"{name + ':':<13}{value if value.isprintable() else as_json(value)}")
    if card["mayDecide"]:
        seen = ["--revision", str(card["revision"])] if card["revision"] else []
        note(f"To approve: {target.command('approvals', 'approve', card['callId'], *seen)}")


def _new_values(call: Any, changes: list[str]) -> dict[str, Any]:
    fields = {field.name: field for field in fields_of(call.get("inputSchema", {}))}
    values = {}
    for change in changes:
        name, has_value, text = change.partition("=")
        if not has_value or name not in fields:
            known = ", ".join(call["policy"]["editable"]) or "none"
            raise UsageError(f"--set takes FIELD=VALUE. The editable fields are: {known}.")
        by_label = {label: value for value, label in fields[name].choices}
        try:
            values[name] = fields[name].read(by_label.get(text, text))
        except ValueError as problem:
            raise UsageError(f"--set {name}: {problem}") from None
    return values


def _decide(
    target: Target,
    agent: AgentClient,
    call: Any,
    decision: str,
    reason: str | None,
    edit: dict[str, Any],
    json: bool,
) -> int:
    printer = Printer(replies=None if json else say)
    try:
        # A subagent's call is part of the turn of the session at the top.
        conversation = Conversation(target, agent, call["rootSessionId"], printer)
    except ApiError as error:
        if error.code != "forbidden":
            raise
        # An approver may decide the calls of a session that is not theirs to read.
        decided = agent.decide(call["sessionId"], call["callId"], decision, reason, **edit)
        more = decided.approvals_needed
        rest = f"It needs {more} more." if more else "The rest of the turn is not yours to read."
        note(f"Recorded: {decision} {call['toolName']}. {rest}")
        if json:
            say_json(decided.model_dump(exclude_defaults=True))
        return 0
    conversation.decide(call["callId"], decision, reason, **edit)
    report = conversation.report()
    if json:
        say_json(report)
    return 1 if report["status"] == "failed" else 0
