"""An MCP server in the agent form. It holds no key: a shared connection can."""

from typing import Annotated, Literal, Self

import tomli_w
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from agentserve.deployments.form.approvals import PolicyFields
from agentserve.sdk.connections import CONNECTION_NAME, NAME_RULE, check_url

APPROVAL_RULES: dict[str, str | bool] = {"writes": "writes", "all": True, "none": False}
POLICY_WITHOUT_TOOLS = "no tool needs approval, so choose some or clear the policy"


class ServerForm(PolicyFields):
    """Its policy holds for the tools that `approval` picks."""

    name: str
    url: Annotated[str, Field(max_length=2000), AfterValidator(check_url)]
    # A page sends nothing for the first choice, so that an untouched row is empty.
    auth: Annotated[Literal["none", "oauth"], BeforeValidator(lambda v: v or "none")] = "none"
    approval: Annotated[
        Literal["writes", "all", "none"], BeforeValidator(lambda v: v or "writes")
    ] = "writes"

    @field_validator("name")
    @classmethod
    def _check_name(cls, value: str) -> str:
        if not CONNECTION_NAME.fullmatch(value := value.strip()):
            raise ValueError(NAME_RULE)
        return value

    @model_validator(mode="after")
    def _check_policy_applies(self) -> Self:
        if self.approval == "none" and self.policy():
            raise ValueError(POLICY_WITHOUT_TOOLS)
        return self

    def text(self) -> str:
        rule, policy = APPROVAL_RULES[self.approval], self.policy()
        settings = {"url": self.url, "oauth": self.auth == "oauth", "needs_approval": rule}
        return tomli_w.dumps(settings | ({"approval_policy": policy} if policy else {}))
