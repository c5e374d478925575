"""An approval policy in a form: for a built-in tool, or for the tools of an MCP server."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo, field_validator

from agentserve.deployments.form.text import Typed, tidy
from agentserve.sdk.approvals import Approval
from agentserve.sdk.options import Options
from agentserve.text.error_hints import reason


def _names(value: Any) -> Any:
    """A group's name may have spaces, so only commas separate them."""
    if not isinstance(value := tidy(value), str):
        return value
    return [name for part in value.split(",") if (name := part.strip())]


def _or(default: object) -> BeforeValidator:
    """A page sends nothing for what was left alone, so that an untouched row is empty."""
    return BeforeValidator(lambda value: default if tidy(value) == "" else tidy(value))


Names = Annotated[list[str], BeforeValidator(_names), Field(max_length=100)]


class PolicyFields(Options):
    """The options of `Approval`, as text or as JSON."""

    when: Typed = ""
    groups: Names = []
    editable: Names = []
    count: Annotated[int, _or(1)] = 1
    by: Annotated[Literal["staff", "user"], _or("staff")] = "staff"
    wait: Annotated[bool, _or(True)] = True
    describe: Typed = Field("", max_length=2000)

    @field_validator("when", "groups", "count", "by")
    @classmethod
    def _check_as_approval(cls, value: Any, info: ValidationInfo) -> Any:
        given = {name: each for name, each in info.data.items() if name in Approval.model_fields}
        given[str(info.field_name)] = value
        try:
            Approval(**{name: each for name, each in given.items() if each != ""})
        except ValidationError as invalid:
            raise ValueError(reason(invalid.errors()[0])) from None
        return value

    def policy(self) -> dict[str, Any]:
        """Return the options that differ from the defaults, as a settings file has them."""
        return self.model_dump(include=set(PolicyFields.model_fields), exclude_defaults=True)


class ToolPolicyForm(PolicyFields):
    tool: Typed
