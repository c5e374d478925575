"""`Connection`: declares an MCP server, or another agent, that an agent uses."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from agentserve.sdk.approvals import Approval
from agentserve.sdk.options import Options, Seconds
from agentserve.sdk.remote_tools import ApprovalRule, RemoteTools
from agentserve.sdk.tools.decorator import Effect
from agentserve.text.sanitize import Text

# It starts the name of each of the server's tools, and two underscores end it there.
CONNECTION_NAME = re.compile(r"(?!.{33})[A-Za-z0-9]+([_-][A-Za-z0-9]+)*")
NAME_RULE = "use up to 32 letters and digits, with a single _ or - between words"
SECRET_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


def check_url(url: str) -> str:
    url = url.strip()
    parts = urlsplit(url)
    # Parsers disagree about where the host ends if there is a space or a backslash.
    plain = url.isascii() and url.isprintable() and not {" ", "\\"} & set(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not plain:
        raise ValueError("must start with http:// or https:// and name a host, in ASCII")
    if "@" in parts.netloc or SECRET_REFERENCE.search(url):
        raise ValueError("cannot hold a password or a secret; send that in a header")
    return url


def check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("a header's name has only letters, digits and -")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the value of {name} must be one line of ASCII")
    return headers


@dataclass(frozen=True, slots=True)
class ConnectionStatus:
    """How a connection is doing on this node."""

    state: Literal["idle", "connecting", "connected", "needs_sign_in", "failed"] = "idle"
    error: str | None = None
    tool_count: int | None = None
    protocol: str | None = None
    warnings: tuple[str, ...] = ()


class OAuth(Options):
    """With no `client_id`, a client is registered at the first sign-in."""

    client_id: Text | None = None
    client_secret: Text | None = Field(None, repr=False)
    issuer: Annotated[str, AfterValidator(check_url)] | None = None
    scopes: list[Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.client_secret and not self.client_id:
            raise ValueError("client_secret needs a client_id")
        if self.client_id and not self.issuer:
            # Otherwise the MCP server would choose who is sent the client's credentials.
            raise ValueError("client_id needs an issuer: the URL of the server that gave it out")
        return self


class Connection(RemoteTools):
    """One of `url`, `command` and `agent` says where the server is.

    In `headers`, `env` and `client_secret`, `${NAME}` stands for one of the agent's secrets.
    With no `needs_approval`, the tools that the server marks as destructive need it.
    `approval_policy` holds for those tools, and `approvals` gives named tools their own.
    """

    url: Annotated[str, AfterValidator(check_url)] | None = None
    command: Annotated[list[Text], Field(min_length=1)] | None = None
    agent: Text | None = None
    headers: Annotated[dict[str, Text], AfterValidator(check_headers)] = Field({}, repr=False)
    env: dict[Text, Text] = Field({}, repr=False)
    oauth: OAuth | None = Field(None, repr=False)
    connect_timeout: Seconds = 10

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            url: str | None = None,
            command: Sequence[str] | None = None,
            agent: str | None = None,
            description: str | None = None,
            headers: Mapping[str, str] = ...,
            env: Mapping[str, str] = ...,
            oauth: bool | OAuth | None = False,
            tools: Sequence[str] | None = None,
            needs_approval: ApprovalRule | None = None,
            approval_policy: Approval | None = None,
            approvals: Mapping[str, Approval] = ...,
            approval_timeout: float = ...,
            effects: Mapping[str, Effect] = ...,
            advertise_tools: bool = True,
            timeout: float = ...,
            connect_timeout: float = ...,
        ) -> None: ...

    @field_validator("oauth", mode="before")
    @classmethod
    def _check_oauth(cls, value: Any) -> Any:
        return ({} if value else None) if isinstance(value, bool) else value

    @field_validator("command", mode="before")
    @classmethod
    def _check_command(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError('must be a list, such as ["npx", "-y", "some-server"]')
        return value

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if sum(map(bool, (self.url, self.command, self.agent))) != 1:
            raise ValueError("give exactly one of url, command and agent")
        if not self.url and (self.headers or self.oauth):
            raise ValueError("headers and oauth go with a url; a command takes env")
        if self.env and not self.command:
            raise ValueError("env goes with a command; a url takes headers")
        if self.oauth and "authorization" in map(str.lower, self.headers):
            raise ValueError("oauth sets the Authorization header, so leave that out of headers")
        return self

    @property
    def secret_names(self) -> list[str]:
        texts = [*self.headers.values(), *self.env.values()]
        if self.oauth and self.oauth.client_secret:
            texts.append(self.oauth.client_secret)
        return list(dict.fromkeys(SECRET_REFERENCE.findall(" ".join(texts))))

    @property
    def place(self) -> str:
        """Where the server is, less any path or argument, which may hold a key."""
        if self.url:
            return "{}://{}".format(*urlsplit(self.url))
        return PurePath(self.command[0]).name if self.command else f"the agent {self.agent}"

    def describe(self, status: ConnectionStatus) -> dict[str, Any]:
        return {
            "kind": "http" if self.url else "stdio" if self.command else "agent",
            "place": self.place,
            "description": self.description,
            "oauth": self.oauth is not None,
            "state": status.state,
            "error": status.error,
            "toolCount": status.tool_count,
            "protocol": status.protocol,
            "warnings": list(status.warnings),
        }
