"""`Api`: declares a REST API whose operations become an agent's tools."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StrictBool, field_validator, model_validator

from agentserve.sdk.approvals import Approval
from agentserve.sdk.connections import SECRET_REFERENCE, check_headers, check_url
from agentserve.sdk.options import Options, Seconds
from agentserve.sdk.remote_tools import ApprovalRule, RemoteTools
from agentserve.sdk.tools.decorator import Effect
from agentserve.sdk.validation.egress_domains import egress_domain
from agentserve.text.sanitize import Text

REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_OF_THE_CALL = re.compile(r"user\.(id|name|claims\..+)|session\.id")

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
FieldType = Literal["string", "integer", "number", "boolean", "array", "object"]


def _check_references(text: str) -> str:
    for found in REFERENCE.finditer(text):
        if not (SECRET_REFERENCE.fullmatch(found[0]) or _OF_THE_CALL.fullmatch(found[1])):
            known = "${user.id}, ${user.name}, ${user.claims.NAME}, ${session.id} or a ${SECRET}"
            raise ValueError(f"{found[0][:100]} stands for nothing; write {known}")
    return text


def _check_base_url(url: str) -> str:
    url = check_url(url)
    if set("?#{}") & set(url):
        raise ValueError("cannot hold ?, # or a {variable}; a key for the address goes in `query`")
    return url.rstrip("/")


def is_url(text: str) -> bool:
    return "://" in text


Template = Annotated[Text, AfterValidator(_check_references)]
BaseUrl = Annotated[str, AfterValidator(_check_base_url)]


class Basic(Options):
    username: Template
    password: Template = Field("", repr=False)


class ClientCredentials(Options):
    token_url: Annotated[str, AfterValidator(check_url)]
    client_id: Template
    client_secret: Template = Field(repr=False)
    scopes: list[Text] = []
    audience: Text | None = None


class RequestField(Options):
    """With no `place`, it goes in the query of a GET, HEAD or DELETE, or else in a JSON body."""

    type: FieldType = "string"
    description: Text = ""
    required: StrictBool = False
    place: Literal["query", "header", "body"] | None = None


class ApiRequest(Options):
    """An operation that is described by hand. Each `{name}` in its path is a field."""

    method: Method = "GET"
    path: Text
    description: Text = ""
    fields: dict[Text, RequestField] = {}

    @field_validator("method", mode="before")
    @classmethod
    def _in_capitals(cls, value: Any) -> Any:
        return value.upper() if isinstance(value, str) else value

    @field_validator("path")
    @classmethod
    def _check_path(cls, value: str) -> str:
        if not value.startswith("/"):
            raise ValueError("must start with /, as in /orders/{id}")
        return value


class Api(RemoteTools):
    """GET and HEAD are reads. Any other method is a write, and by default needs approval.

    In `headers`, `query`, `basic`, `oauth` and `fixed`, `${NAME}` stands for a secret, and
    `${user.id}` for the person who sent the turn.
    """

    openapi: Text | None = None
    requests: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")], ApiRequest] = {}
    base_url: BaseUrl | None = None
    headers: Annotated[dict[str, Template], AfterValidator(check_headers)] = Field({}, repr=False)
    query: dict[Text, Template] = Field({}, repr=False)
    basic: Basic | None = Field(None, repr=False)
    oauth: ClientCredentials | None = Field(None, repr=False)
    fixed: dict[Text, StrictBool | int | float | Template] = Field({}, repr=False)
    private_hosts: list[Annotated[str, AfterValidator(egress_domain)]] | None = None
    """The hosts that may have a private address. Left out, any may."""
    share_files: StrictBool = False
    """Whether the user gets a file that the API answers with, as the model does."""
    needs_approval: ApprovalRule = "writes"
    timeout: Seconds = 60

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            openapi: str | None = None,
            requests: Mapping[str, Mapping[str, Any]] = ...,
            base_url: str | None = None,
            description: str | None = None,
            headers: Mapping[str, str] = ...,
            query: Mapping[str, str] = ...,
            basic: Mapping[str, str] | None = None,
            oauth: Mapping[str, Any] | None = None,
            fixed: Mapping[str, str | float | bool] = ...,
            tools: Sequence[str] | None = None,
            needs_approval: ApprovalRule = "writes",
            approval_policy: Approval | None = None,
            approvals: Mapping[str, Approval] = ...,
            approval_timeout: float = ...,
            effects: Mapping[str, Effect] = ...,
            advertise_tools: bool = ...,
            private_hosts: Sequence[str] | None = None,
            share_files: bool = False,
            timeout: float = ...,
        ) -> None: ...

    @field_validator("openapi")
    @classmethod
    def _check_openapi(cls, value: str | None) -> str | None:
        return check_url(value) if value and is_url(value) else value

    @field_validator("fixed", mode="before")
    @classmethod
    def _check_fixed(cls, values: Any) -> Any:
        """A union would report a bad value once for each of its types."""
        for name, value in values.items() if isinstance(values, dict) else ():
            if not isinstance(value, str | int | float):
                raise ValueError(f"{name} must be text, a number, true or false")
            _check_references(str(value))
        return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.openapi or self.requests):
            raise ValueError("give openapi, the URL or file of its document, or describe requests")
        if not (self.openapi or self.base_url):
            raise ValueError("give base_url, since there is no document to say where the API is")
        ways = (self.basic, self.oauth, "authorization" in map(str.lower, self.headers))
        if sum(map(bool, ways)) > 1:
            raise ValueError("basic, oauth and an Authorization header do one job, so keep one")
        return self

    @property
    def credential_texts(self) -> list[str]:
        texts = [*self.headers.values(), *self.query.values()]
        texts += [self.basic.username, self.basic.password] if self.basic else []
        return texts + ([self.oauth.client_id, self.oauth.client_secret] if self.oauth else [])

    @property
    def secret_names(self) -> list[str]:
        texts = [*self.credential_texts, *map(str, self.fixed.values())]
        return list(dict.fromkeys(SECRET_REFERENCE.findall(" ".join(texts))))


def host_and_port(url: str) -> str:
    """An entry of `private_hosts` for this URL."""
    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
