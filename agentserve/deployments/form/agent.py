"""The agent form's fields, and the agent folder that is generated from them."""

import re
from typing import Annotated, Any

import tomli_w
from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator

from agentserve.deployments.form.approvals import ToolPolicyForm
from agentserve.deployments.form.connections import ServerForm
from agentserve.deployments.form.schedules import ScheduleForm
from agentserve.deployments.form.skills import SkillForm
from agentserve.deployments.form.text import Task, Typed, tidy
from agentserve.sdk.agent import BUILTIN_TOOLS, DEFAULT_TOOLS, Limits, Model, Price
from agentserve.sdk.connections import SECRET_REFERENCE
from agentserve.sdk.options import Count, Options
from agentserve.sdk.slack.channel_template import channel_source
from agentserve.sdk.slack.options import UserId
from agentserve.sdk.users import Users, web_origin
from agentserve.sdk.validation.git_urls import has_password
from agentserve.text.error_hints import hint, reason

_OF_THE_MODEL = ("base_url", "api_key", "headers", "price")
_CREDENTIAL = re.compile(r"auth|key|token|secret|password|cookie", re.IGNORECASE)


class AgentForm(Options):
    """What an operator fills in. With no `model`, the agent gets the server's default."""

    name: Typed = Field("", max_length=200)
    description: Typed = Field("", max_length=2000)
    instructions: Task
    model: str | None = Field(None, max_length=500)
    base_url: str | None = Field(None, max_length=2000)
    api_key: str | None = Field(None, max_length=200)
    headers: dict[str, str] | None = Field(None, max_length=50)
    price: Price | None = None
    tools: list[str] = list(DEFAULT_TOOLS)
    approve_tools: list[str] = []
    approvals: list[ToolPolicyForm] = Field([], max_length=100)
    skills: list[SkillForm] = Field([], max_length=100)
    connections: list[ServerForm] = Field([], max_length=100)
    schedules: list[ScheduleForm] = Field([], max_length=100)
    slack: bool = False
    slack_approvers: list[UserId] = Field([], max_length=100)
    limits: Limits = Limits.model_construct()
    max_running_turns: Count | None = None
    users: Users | None = None
    origins: list[Annotated[str, AfterValidator(web_origin)]] = Field([], max_length=100)

    @field_validator("model")
    @classmethod
    def _check_model(cls, value: str | None) -> str | None:
        return Model(text).id if (text := tidy(value)) else None

    @field_validator(*_OF_THE_MODEL, mode="before")
    @classmethod
    def _drop_empty(cls, value: Any) -> Any:
        return None if (value := tidy(value)) in ("", {}) else value

    @field_validator(*_OF_THE_MODEL)
    @classmethod
    def _check_with_model(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None or "model" not in info.data:
            return value
        if info.data["model"] is None:
            raise ValueError("name the model that this is for")
        if info.field_name == "base_url" and has_password(value):
            raise ValueError("the form is shown to others, so keep the password in a secret")
        for name, text in value.items() if info.field_name == "headers" else ():
            if _CREDENTIAL.search(name) and not SECRET_REFERENCE.search(text):
                raise ValueError("the form is shown to others, so name a secret, as in ${NAME}")
        try:
            Model(info.data["model"], **{str(info.field_name): value})
        except ValidationError as invalid:
            raise ValueError(reason(invalid.errors()[0])) from None
        return value

    @field_validator("tools")
    @classmethod
    def _check_tools(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in BUILTIN_TOOLS:
                raise ValueError(f"{name!r} is not a built-in tool; {hint(name, BUILTIN_TOOLS)}")
        return list(dict.fromkeys(names))

    @field_validator("approve_tools")
    @classmethod
    def _check_approve_tools(cls, names: list[str], info: ValidationInfo) -> list[str]:
        for name in names:
            _check_may_wait(name, info.data.get("tools", names))
        return list(dict.fromkeys(names))

    @field_validator("approvals")
    @classmethod
    def _check_approvals(
        cls, rows: list[ToolPolicyForm], info: ValidationInfo
    ) -> list[ToolPolicyForm]:
        names = [row.tool for row in rows]
        for row in rows:
            if not row.tool:
                raise ValueError("choose the tool that each policy is for")
            _check_may_wait(row.tool, info.data.get("tools", names))
            if names.count(row.tool) > 1:
                raise ValueError(f"two policies are for {row.tool!r}; remove one")
            if row.when and row.tool in info.data.get("approve_tools", ()):
                always = f"{row.tool!r} is marked as always needing approval"
                raise ValueError(f"{always}, so remove that mark or the policy's condition")
        return rows

    @field_validator("skills", "connections", "schedules")
    @classmethod
    def _check_names(cls, rows: list[Any], info: ValidationInfo) -> list[Any]:
        # Each is a file or a folder, and some disks ignore case.
        names = [row.name.lower() for row in rows]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two {info.field_name} are named {twice!r}; rename one")
        return rows

    def files(self) -> dict[str, str]:
        elsewhere = {"instructions", "skills", "connections", "schedules"}
        elsewhere |= {"slack", "slack_approvers", "approvals"}
        settings = self.model_dump(exclude=elsewhere, exclude_none=True)
        if self.approvals:
            settings["approvals"] = {row.tool: row.policy() for row in self.approvals}
        if not self.origins:
            del settings["origins"]
        if details := {name: settings.pop(name) for name in _OF_THE_MODEL if name in settings}:
            settings["model"] = {"id": self.model, **details}
        return {
            "agent/agent.toml": tomli_w.dumps({k: v for k, v in settings.items() if v != ""}),
            "agent/instructions.md": self.instructions + "\n",
            **{f"agent/skills/{skill.name}/SKILL.md": skill.text() for skill in self.skills},
            **{f"agent/mcp_connections/{each.name}.toml": each.text() for each in self.connections},
            **{f"agent/schedules/{each.name}.md": each.text() for each in self.schedules},
            **(
                {"agent/channels/slack.py": channel_source(self.slack_approvers)}
                if self.slack
                else {}
            ),
        }


def _check_may_wait(name: str, tools: list[str]) -> None:
    if name == "ask":
        raise ValueError("'ask' already waits for a person")
    if name not in tools:
        raise ValueError(f"{name!r} is not among the agent's tools; add it there too")
