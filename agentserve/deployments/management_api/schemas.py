"""What the management routes take and give. These also make the OpenAPI document."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from agentserve.deployments.form import AgentForm
from agentserve.deployments.history import FileDiff
from agentserve.sdk.agent import Limits, Price
from agentserve.sdk.events import Wire
from agentserve.web.json import Body, Query
from agentserve.web.routes import Ok


def _intact(value: str) -> str:
    # Reading a body puts U+FFFD for what cannot be stored, and an altered secret is a wrong one.
    if "\ufffd" in value:
        raise ValueError("It must be text with no NUL. Encode binary data, for example as base64")
    return value


Hidden = Annotated[str, AfterValidator(_intact), Field(json_schema_extra={"writeOnly": True})]
Number = Annotated[int, Field(ge=1, lt=2**31)]
RowId = Annotated[int, Field(ge=0, lt=2**63)]
# A column that is empty when it has no value.
NullIfEmpty = Annotated[str | None, AfterValidator(lambda text: text or None)]


class GitSource(Body):
    url: str = Field(min_length=1, max_length=2000)
    ref: str = Field("", max_length=255)
    subfolder: str = Field("", max_length=1000)
    credential: Hidden | None = Field(
        None,
        max_length=20_000,
        description="Absent keeps the stored one while the URL is the same. Empty removes it.",
    )


class FormLimits(Limits):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class FormPrice(Price):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class FormSource(AgentForm):
    """The admin's form. A field may also be spelt as in `agent.toml`."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)

    price: FormPrice | None = None
    limits: FormLimits = FormLimits.model_construct()


class ConfinementQuery(Query):
    confined: bool | None = Field(None, description="Turns confinement on or off, for good.")


class DeployQuery(ConfinementQuery):
    gate: bool | None = Field(None, description="Turns the deploy gate on or off, for good.")


class UploadQuery(DeployQuery):
    subfolder: str = Field(
        "", max_length=1000, description="The agent's folder, if the archive is a Django project."
    )


class Switch(Body):
    enabled: bool


class Rollback(Body):
    to: Number | None = None


class SecretValue(Body):
    value: Hidden


class SecretChanges(Body):
    values: dict[str, Hidden | None] = Field(min_length=1, description="By name. Null unsets.")


class BuildLogQuery(Query):
    offset: int = Field(0, ge=0, lt=2**31, description="In characters.")


class DiffQuery(Query):
    old: Number = Field(alias="from")
    new: Number = Field(alias="to")


class LogQuery(Query):
    after: RowId = Field(0, description="A line's id. 0 gives the latest lines.")
    limit: int = Field(200, ge=1, le=1000)


class AuditQuery(Query):
    agent: str | None = None
    before: RowId | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(100, ge=1, le=1000)


class UploadLimits(Wire):
    bytes: int
    unpacked_bytes: int
    files: int


class Identity(Ok):
    principal: str
    rights: list[str]
    agent: str | None = Field(description="The one agent that the token is for.")
    upload_limits: UploadLimits


class DeploymentSummary(Wire):
    slug: str
    url: str
    status: Literal["draft", "deploying", "live", "stopped", "failed"]
    stopped: bool
    gate: bool = Field(description="Whether a new generation must pass its smoke evals.")
    confined: bool = Field(description="Whether new generations are confined.")
    active: int | None
    wanted: int | None = Field(description="The generation that is on its way to going live.")
    serving: int | None = Field(description="The generation that the answering server has loaded.")
    problem: str | None
    created_at: datetime


class DeploymentDetail(DeploymentSummary, Ok):
    pass


class Deployments(Ok):
    deployments: list[DeploymentSummary]


class Requested(DeploymentDetail):
    generation: int


class Queued(Requested):
    token: str | None = Field(description="The agent's token. Only the first deploy has it.")


class GenerationSummary(Wire):
    number: int
    status: Literal["queued", "building", "ready", "failed"]
    active: bool
    gate: Literal["running", "passed", "failed"] | None = Field(description="Its smoke evals.")
    confinement: Literal["on", "off", "unavailable", "earlier"]
    source: Literal["git", "upload", "form"]
    git_url: str | None
    git_ref: str | None
    git_subfolder: str | None
    commit: str | None
    packages: dict[str, str]
    error: str | None
    created_by: str
    created_at: datetime
    activated_at: datetime | None


class GenerationDetail(GenerationSummary, Ok):
    form: dict[str, Any] | None


class Generations(Ok):
    generations: list[GenerationSummary]


class BuildLog(Ok):
    status: str
    error: str | None
    text: str
    next_offset: int


class Diff(Ok):
    files: list[FileDiff]


class NewToken(Ok):
    token: str


class SecretSummary(Wire):
    name: str
    updated_by: str
    updated_at: datetime


class SecretsAnswer(Ok):
    warning: str | None = None
    """Set if the server has no agent of this name, which may be a typo."""


class Secrets(SecretsAnswer):
    secrets: list[SecretSummary]


class Line(Wire):
    id: int
    at: datetime
    level: str
    message: str
    session_id: NullIfEmpty
    turn_id: NullIfEmpty


class Lines(Ok):
    lines: list[Line]


class Entry(Wire):
    id: int
    at: datetime
    actor: str
    action: str
    agent: NullIfEmpty
    detail: dict[str, Any]


class AuditPage(Ok):
    entries: list[Entry]
    next: int | None
