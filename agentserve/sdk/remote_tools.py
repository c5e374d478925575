"""The settings that an MCP connection and a REST API share: which tools, and their approvals."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import StrictBool, field_validator, model_validator

from agentserve.sdk.approvals import Approval
from agentserve.sdk.options import Options, Seconds
from agentserve.sdk.tools.decorator import Effect
from agentserve.text.sanitize import Text

ApprovalRule = (
    bool | Literal["writes"] | list[str] | Approval | Callable[[str, dict[str, Any]], Any]
)


class RemoteTools(Options):
    description: Text | None = None
    tools: list[str] | None = None
    needs_approval: ApprovalRule | None = None
    approval_policy: Approval | None = None
    approvals: dict[str, Approval] = {}
    approval_timeout: Seconds = 7 * 24 * 3600
    effects: dict[str, Effect] = {}
    advertise_tools: StrictBool = True
    timeout: Seconds = 300

    @field_validator("needs_approval", mode="before")
    @classmethod
    def _check_needs_approval(cls, value: Any) -> Any:
        if isinstance(value, dict | Approval):
            return Approval.model_validate(value)
        names = isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
        if names or isinstance(value, bool | None) or callable(value) or value == "writes":
            return value
        raise ValueError(
            'must be True, False, "writes", a list of tools, an Approval, '
            "or a function of a tool and its input"
        )

    @model_validator(mode="after")
    def _check_policies(self) -> Self:
        if self.approval_policy and isinstance(self.needs_approval, Approval):
            raise ValueError("needs_approval is a policy already, so drop approval_policy")
        return self

    @property
    def shared_policy(self) -> Approval | None:
        """The policy of the tools that `needs_approval` picks."""
        rule = self.needs_approval
        return rule if isinstance(rule, Approval) else self.approval_policy
