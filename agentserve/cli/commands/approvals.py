"""`approvals`: list the tool calls that wait for a person, and decide them."""

from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from agentserve.cli.chat.conversation import Conversation
from agentserve.cli.chat.printer import Printer
from agentserve.cli.options import Json
from agentserve.cli.remote.connection import LOCAL, Target, connect, target_options
from agentserve.cli.terminal import CliError, UsageError, as_json, note, say, say_json, say_table
from agentserve.client import AgentClient, ApiError


@target_options()
def approvals(
    action: Annotated[
        Literal["list", "approve", "deny"],
        Argument(metavar="ACTION", help="list, approve or deny."),
    ] = "list",
    call_id: Annotated[str | None, Argument(metavar="CALL_ID", help="The call to decide.")] = None,
    reason: Annotated[
        str | None,
        Option("--reason", metavar="TEXT", help="Why. The model sees a denial's reason."),
    ] = None,
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """List pending approvals, or approve or deny one.

    After a decision it follows the turn until that ends or waits again; --json then prints the
    trajectory, as `run` does. For another caller's session it only records the decision.
    """
    if action == "list" and (call_id or reason):
        raise UsageError("A call id and --reason go with `approve` or `deny`.")
    if action != "list" and not call_id:
        raise UsageError(f"Say which call to {action}. `agentserve approvals` lists their ids.")
    with connect(target) as agents:
        pending = [(agent, approval) for agent in agents for approval in agent.approvals()]
        if not call_id:
            _list(target, [{"agent": agent.slug, **approval} for agent, approval in pending], json)
            return
        for agent, approval in pending:
            if approval["callId"] == call_id:
                raise Exit(_decide(target, agent, approval, action, reason, json))
    raise CliError(
        f"No pending approval has the call id {call_id!r}: it may have been decided, cancelled or "
        "left to expire. `agentserve approvals` lists the pending ones."
    )


def _list(target: Target, pending: list[Any], json: bool) -> None:
    if json:
        say_json({"approvals": pending})
    elif pending:
        columns = ("callId", "agent", "sessionId", "expiresAt", "toolName")
        say_table(
            ("CALL", "AGENT", "SESSION", "EXPIRES", "TOOL", "INPUT"),
            ([*(row[column] for column in columns), as_json(row["input"])] for row in pending),
        )
        note(f"To decide: {target.command('approvals', 'approve', 'CALL')} (or deny)")
    else:
        say("No approvals are pending.")


def _decide(
    target: Target, agent: AgentClient, call: Any, decision: str, reason: str | None, json: bool
) -> int:
    printer = Printer(replies=None if json else say)
    try:
        # A subagent's call is part of the turn of the session at the top.
        conversation = Conversation(target, agent, call["rootSessionId"], printer)
    except ApiError as error:
        if error.code != "forbidden":
            raise
        # An approver may decide the calls of a session that is not theirs to read.
        agent.decide(call["sessionId"], call["callId"], decision, reason)
        note(f"Recorded: {decision} {call['toolName']}. The rest of the turn is not yours to read.")
        if json:
            say_json({"ok": True, "callId": call["callId"], "decision": decision})
        return 0
    conversation.decide(call["callId"], decision, reason)
    report = conversation.report()
    if json:
        say_json(report)
    return 1 if report["status"] == "failed" else 0
