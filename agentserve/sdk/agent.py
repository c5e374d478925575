"""An agent's settings: its model, built-in tools and limits."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    JsonValue,
    StrictBool,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from agentserve.hosted_providers import BY_PREFIX, Wire, wire_of
from agentserve.sdk.approvals import Approval
from agentserve.sdk.cloud import Cloud
from agentserve.sdk.connections import SECRET_REFERENCE
from agentserve.sdk.django_project import Django
from agentserve.sdk.options import Amount, Count, Options, Seconds
from agentserve.sdk.sandbox import Directory, Sandbox, SandboxChoice
from agentserve.sdk.users import Users, web_origin
from agentserve.sdk.validation.egress_domains import egress_domain
from agentserve.sdk.validation.names import SECRET_NAME
from agentserve.text.error_hints import hint
from agentserve.text.sanitize import Text

PROVIDERS = (*BY_PREFIX, "local")
DEFAULT_TOOLS = ("read", "ls", "glob", "grep", "edit", "task")
BUILTIN_TOOLS = (*DEFAULT_TOOLS, "shell", "ask", "memory", "reminders")

_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")
_OWN_HEADERS = ("host", "content-length", "content-type", "transfer-encoding", "connection")


def _model_from_id(value: Any) -> Any:
    return {"id": value} if isinstance(value, str) else value


def _known_builtin(name: str) -> str:
    if name not in BUILTIN_TOOLS:
        raise ValueError(
            f"{name!r} is not a built-in tool (files in tools/ need no listing); "
            + hint(name, BUILTIN_TOOLS)
        )
    return name


Rate = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]


class Price(Options):
    """US dollars for a million tokens. Cached tokens cost as much as `input` unless given."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class Model(Options):
    """A model, as `provider:name`, with request parameters and the models to try if it fails."""

    id: str
    params: dict[str, JsonValue] = {}
    base_url: str | None = None
    api_key: str | None = None
    headers: dict[str, str] = {}
    price: Price | None = None
    context_window: Annotated[Count, Field(ge=256)] | None = None
    images: StrictBool = True
    pdfs: StrictBool | None = None
    fallback: list[Annotated["Model", BeforeValidator(_model_from_id)]] = []

    if TYPE_CHECKING:

        def __init__(
            self,
            id: str,
            *,
            params: Mapping[str, Any] = ...,
            base_url: str | None = None,
            api_key: str | None = None,
            headers: Mapping[str, str] = ...,
            price: Price | None = None,
            context_window: int | None = None,
            images: bool = True,
            pdfs: bool | None = None,
            fallback: Sequence["str | Model"] = ...,
        ) -> None: ...

    else:

        def __init__(self, /, id: str = "", **fields: Any) -> None:
            super().__init__(id=id, **fields)

    @field_validator("id")
    @classmethod
    def _check_id(cls, value: str) -> str:
        provider, colon, name = (part.strip() for part in value.partition(":"))
        if not colon:
            raise ValueError(
                f"write the model {value!r} as PROVIDER:NAME, with one of {', '.join(PROVIDERS)}"
            )
        if provider not in PROVIDERS:
            raise ValueError(f"unknown provider {provider!r}; {hint(provider, PROVIDERS)}")
        if not name and provider != "local":
            raise ValueError(f"{value!r} needs a model's name after the colon")
        return f"{provider}:{name}"

    @field_validator("base_url")
    @classmethod
    def _check_base_url(cls, value: str | None) -> str | None:
        if value is not None:
            url = urlsplit(value)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("must start with http:// or https:// and name a host")
        return value

    @field_validator("api_key")
    @classmethod
    def _check_api_key(cls, value: str | None) -> str | None:
        # Names are shown in errors and pages. Real keys have small letters, so none passes for one.
        if value is not None and not SECRET_NAME.fullmatch(value):
            raise ValueError(
                "must be the name of a secret in capitals, such as GROQ_API_KEY, not the key itself"
            )
        return value

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError("a header's name has only letters, digits, - and _")
            if name.lower() in _OWN_HEADERS:
                raise ValueError(f"remove {name}, which the server sets")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the value of {name} must be one line of ASCII")
        return headers

    @model_validator(mode="after")
    def _check_local(self) -> Self:
        if self.provider == "local" and (self.api_key or self.price or self.headers):
            raise ValueError(
                "local: takes no api_key, headers or price; use chat: for your own server"
            )
        return self

    def with_fallbacks(self) -> Iterator["Model"]:
        """Yield this model and all that can stand in for it, in the order in which they do."""
        yield self
        for fallback in self.fallback:
            yield from fallback.with_fallbacks()

    @property
    def provider(self) -> str:
        return self.id.partition(":")[0]

    @property
    def wire(self) -> Wire:
        return wire_of(self.provider, self.name)

    @property
    def secret_names(self) -> list[str]:
        """The secrets that `api_key` and `headers` name."""
        in_headers = SECRET_REFERENCE.findall(" ".join(self.headers.values()))
        return [self.api_key, *in_headers] if self.api_key else in_headers

    @property
    def name(self) -> str:
        return self.id.partition(":")[2]


ModelOrId = Annotated[Model, BeforeValidator(_model_from_id)]


class Limits(Options):
    """What a turn, a session, an end user and the agent as a whole may use."""

    steps: Count = 100
    seconds: Seconds = 3600
    usd_per_session: Amount | None = None
    usd_per_month: Amount | None = None
    turns_per_user_minute: Count = 30
    chars_per_user_message: Count = 20_000
    usd_per_user_day: Amount | None = None
    usd_per_visitor_day: Amount = 0.5
    usd_all_visitors_day: Amount = 20
    memory_mb: Annotated[Count, Field(ge=64)] = 2048

    def describe(self) -> dict[str, float | None]:
        return {to_camel(name): getattr(self, name) for name in Limits.model_fields}


class Agent(Options):
    """What `agent.py` or `agent.toml` declares."""

    model: ModelOrId | None = None
    name: Text | None = None
    description: Text | None = None
    tools: list[Annotated[str, AfterValidator(_known_builtin)]] = list(DEFAULT_TOOLS)
    approve_tools: list[str] = []
    approvals: dict[str, Approval] = {}
    shared_memory: StrictBool = False
    sandbox: SandboxChoice = Sandbox.model_construct()
    cwd: Directory | None = None
    workspace_dir: Directory | None = None
    runtime: Literal["local", "cloud"] = "local"
    cloud: Cloud | None = None
    django: Django | None = None
    max_running_turns: Count | None = None
    limits: Limits = Limits.model_construct()
    output: type[BaseModel] | None = None
    secrets: list[str] = []
    egress_domains: list[Annotated[str, AfterValidator(egress_domain)]] | None = None
    users: Users | None = None
    origins: list[Annotated[str, AfterValidator(web_origin)]] = []

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            model: str | Model | None = None,
            name: str | None = None,
            description: str | None = None,
            tools: Sequence[str] = ...,
            approve_tools: Sequence[str] = ...,
            approvals: Mapping[str, Approval] = ...,
            shared_memory: bool = False,
            sandbox: Sandbox | bool = ...,
            cwd: str | Path | None = None,
            workspace_dir: str | Path | None = None,
            runtime: Literal["local", "cloud"] = "local",
            cloud: Cloud | None = None,
            django: Django | None = None,
            max_running_turns: int | None = None,
            limits: Limits = ...,
            output: type[BaseModel] | None = None,
            secrets: Sequence[str] = ...,
            egress_domains: Sequence[str] | None = None,
            users: Users | None = None,
            origins: Sequence[str] = ...,
        ) -> None: ...

    @model_validator(mode="after")
    def _check_folders(self) -> Self:
        if self.cwd and self.workspace_dir:
            raise ValueError("keep only one of cwd (a folder for each session) and workspace_dir")
        return self

    @model_validator(mode="after")
    def _check_cloud(self) -> Self:
        if self.cloud and self.runtime != "cloud":
            raise ValueError('cloud has no effect without runtime="cloud"; set that, or drop it')
        for repo in self.cloud.repos if self.cloud else ():
            if self.workspace_dir:
                raise ValueError("each session has a checkout of its own; drop workspace_dir")
            if repo.secret and repo.secret not in self.secrets:
                raise ValueError(f"{repo.url} uses the secret {repo.secret}; add it to secrets")
        return self

    @model_validator(mode="after")
    def _check_django(self) -> Self:
        for name in self.django.secret_names if self.django else ():
            if name not in self.secrets:
                raise ValueError(f"django's env uses the secret {name}; add it to secrets")
        return self

    @field_validator("output", mode="before")
    @classmethod
    def _check_output(cls, value: Any) -> Any:
        if value is None or (isinstance(value, type) and issubclass(value, BaseModel)):
            return value
        raise ValueError("must be a pydantic model class, given in agent.py")
