"""Checks the values that an approver gives for a request's editable fields."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from agentserve import Context, Tool
from agentserve.catalog import catalog
from agentserve.connections.manager import connection_manager
from agentserve.harness.calls.checked import CheckedCall, check_call
from agentserve.harness.calls.execution import check_times
from agentserve.harness.calls.policy import summary_of
from agentserve.harness.mcp_client.schemas import check_input
from agentserve.host.errors import HostError
from agentserve.loader import Project
from agentserve.masking.maskers import for_agent, using
from agentserve.sdk.principals import user_of
from agentserve.sdk.tools.decorator import InvalidInput
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal
from sessions.lifecycle.approval_rows import Edit
from sessions.models import Approval, Event, Turn
from sessions.turns.runner import runner
from sessions.turns.services import session_info
from sessions.workspaces.folders import workspace_of

# A request's thread waits meanwhile, and `describe` may itself need such a thread.
_DESCRIBE_SECONDS = 5


def check_edit(approval: Approval, given: Mapping[str, Any]) -> Edit | None:
    """Return None if no value differs. A fixed field may be sent back as it is."""
    now = approval.fields
    changes = {n: v for n, v in clean(dict(given)).items() if not _same(v, now.get(n))}
    if fixed := [name for name in changes if name not in approval.editable]:
        allowed = ", ".join(approval.editable) or "none"
        message = f"input: {fixed[0][:100]} cannot be changed. The editable fields are: {allowed}."
        raise Refusal("invalid_request", message)
    if not changes:
        return None
    masker = for_agent(approval.session.agent)
    try:
        with using(masker):
            edit = _validated(approval, changes)
    except InvalidInput as error:
        raise Refusal("invalid_request", masker.mask(f"input: {error}")) from None
    except HostError as error:
        raise Refusal("unavailable", masker.mask(f"The input was not checked. {error}")) from None
    return None if _same(edit.input, json.loads(approval.input)) else edit


def _validated(approval: Approval, changes: dict[str, Any]) -> Edit:
    turn = Turn.objects.get(uid=approval.turn_uid)
    mount = catalog.mounts.get(approval.session.agent)
    top = mount and (mount.project_for(turn.generation) or mount.project)
    project = top and top.descend(approval.session.subagent)
    if project and (tool := project.tools.get(approval.tool_name)):
        ctx = _context(project, approval, turn) if tool.approval.describe else Context()
        return asyncio.run(_by_the_tool(tool, approval, _model_input(approval), changes, ctx))
    # An MCP tool has only its schema. Any other is checked again before it runs.
    fields = check_input(approval.schema, approval.fields | changes)
    key = approval.input_key
    whole = json.loads(approval.input) | {key: fields} if key else fields
    if project and approval.summary:
        connected = connection_manager.add_all_tools_sync(project, _DESCRIBE_SECONDS)
        if tool := connected.tools.get(approval.tool_name):
            ctx = _context(project, approval, turn)
            return Edit(whole, asyncio.run(_described_mcp_call(tool.resolve(whole), whole, ctx)))
    return Edit(whole, None)


async def _described_mcp_call(tool: Tool, input: Any, ctx: Context) -> str | None:
    return await _described(await check_call(tool, input), ctx)


async def _by_the_tool(
    tool: Tool, approval: Approval, written: Any, changes: dict[str, Any], ctx: Context
) -> Edit:
    """It starts from what the model wrote, as the call itself will."""
    before = await check_call(tool, written, approval.fields)
    validated = await (await check_call(tool, before.input | changes)).to_show()
    for name, value in changes.items():
        if name not in validated or _is_another_number(validated[name], value):
            raise InvalidInput(f"{name}: The tool would not get this value, but another one.")
    shown = approval.fields | {name: validated[name] for name in changes}
    try:
        call = await check_call(tool, written, shown)
    except InvalidInput:
        raise InvalidInput("The tool would not get exactly these values. Deny the call.") from None
    check_times(tool, call.input, approval.session.as_of)
    return Edit(shown, await _described(call, ctx))


async def _described(call: CheckedCall, ctx: Context) -> str | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_DESCRIBE_SECONDS):
            return await summary_of(call, lambda: ctx)
    return None


def _model_input(approval: Approval) -> Any:
    steps = Event.objects.filter(
        session_id=approval.session_id, turn_uid=approval.turn_uid, type="actions.requested"
    )
    step = steps.filter(data__contains=approval.call_id).latest("index")
    actions = json.loads(step.data)["actions"]
    return next(each["input"] for each in actions if each["callId"] == approval.call_id)


def _context(project: Project, approval: Approval, turn: Turn) -> Context:
    session, sender = approval.session, approval.requester
    return runner.services.context(
        project,
        session_info(session, sender, user_of(sender, turn.user)),
        approval.call_id,
        workspace_of(session.agent, session.top_id),
        state=json.loads(turn.channel_state or "{}"),
    )


def _same(one: Any, other: Any) -> bool:
    """Python takes true for 1."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _is_another_number(validated: Any, typed: Any) -> bool:
    """A validator may respell a value, but an amount must be the one that the approver typed."""
    try:
        return Decimal(str(validated)) != Decimal(str(typed))
    except InvalidOperation:
        return False
