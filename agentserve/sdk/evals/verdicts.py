"""The records of an eval's attempt: the tool calls that it saw, and its checks' verdicts."""

from agentserve.sdk.events import ActionStatus, Wire
from agentserve.text.sanitize import Json, Text


class ToolCall(Wire):
    """A call that the model asked for. `status` is None while it has no result.

    `approved_input` is what approvers let it run with, after their edits, if they did.
    """

    call_id: str
    tool_name: Text
    input: Json
    approved_input: Json = None
    output: Json = None
    status: ActionStatus | None = None
    stubbed: bool = False
    subagent: str | None = None


class Check(Wire):
    """One verdict. `place` is the file and line of the eval that asked for it."""

    name: Text
    ok: bool
    expected: Text
    actual: Text
    model_judged: bool = False
    place: Text | None = None
