"""Makes the request for a call's approval, with the tool's policy as it is at this moment."""

from datetime import UTC, datetime, timedelta

from agentserve.harness.calls.checked import CheckedCall
from agentserve.harness.calls.policy import MakeContext, summary_of
from agentserve.sdk.events import Action, ApprovalPolicy, ApprovalRequested
from sessions.lifecycle.queue import Claim
from sessions.turns.calls.deferred_calls import can_defer


async def request_for(
    action: Action, call: CheckedCall, context: MakeContext, claim: Claim, stubbed: bool
) -> ApprovalRequested:
    tool, declared = call.tool, call.tool.approval
    # One policy may cover many tools of an MCP server, and each has fields of its own.
    fields = tool.schema.get("properties", {})
    policy = ApprovalPolicy(
        groups=declared.groups,
        editable=[name for name in declared.editable if name in fields],
        count=declared.count,
        by=declared.by,
        wait=declared.wait or not can_defer(claim, tool),
        input_key=tool.input_key,
        stubbed=stubbed,
    )
    return ApprovalRequested(
        call_id=action.call_id,
        tool_name=action.tool_name,
        input=await call.to_show(),
        summary=await summary_of(call, context),
        expires_at=datetime.now(UTC) + timedelta(seconds=tool.approval_timeout),
        requester=claim.sender or claim.log.owner,
        policy=policy,
        description=tool.description,
        input_schema=tool.schema,
    )
