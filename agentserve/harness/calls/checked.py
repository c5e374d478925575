"""A call whose input fits its tool, and all that can be asked of it before and as it runs."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from agentserve.harness.calls import execution
from agentserve.harness.calls.approved_input import approved_arguments, to_show
from agentserve.harness.calls.execution import CallOutcome
from agentserve.harness.calls.threads import run_validators
from agentserve.sdk.context import Context
from agentserve.sdk.tools.decorator import Tool
from agentserve.sdk.tools.signature import Signature


@dataclass
class CheckedCall:
    tool: Tool
    input: Any
    arguments: dict[str, Any]

    async def needs_approval(self) -> bool:
        return await execution.needs_approval(self.tool, self.arguments)

    def policy_input(self) -> Any:
        """The input that a policy's function is given: a copy, so it cannot change what runs."""
        return copy.deepcopy(self.arguments["input"] if self.tool.remote else self.arguments)

    async def to_show(self) -> Any:
        """The whole input, as an approver sees it."""
        return await run_validators(to_show, self.tool, self.input, self.arguments)

    async def stub_result(self) -> Any:
        return await execution.stub_result(self.tool, self.arguments)

    async def run(self, ctx: Context, *, max_output: int) -> CallOutcome:
        return await execution.run_tool(self.tool, self.arguments, ctx, max_output=max_output)


class RemoteSignature(Signature, ABC):
    """The inputs of a tool whose types are in another process."""

    @property
    @abstractmethod
    def answers_now(self) -> bool:
        """Whether that process is running, so that a check takes no time to speak of."""

    @abstractmethod
    async def check(self, tool: Tool, input: Any, shown: Any) -> CheckedCall: ...


async def check_call(tool: Tool, input: Any, shown: Any = None) -> CheckedCall:
    """Raises InvalidInput. With `shown`, the call gets the values that an approver saw."""
    if isinstance(tool.signature, RemoteSignature):
        return await tool.signature.check(tool, input, shown)
    if shown is None:
        return CheckedCall(tool, input, await run_validators(tool.validate, input))
    return CheckedCall(tool, *await run_validators(approved_arguments, tool, input, shown))


def is_quick_to_check(tool: Tool) -> bool:
    return not isinstance(tool.signature, RemoteSignature) or tool.signature.answers_now
