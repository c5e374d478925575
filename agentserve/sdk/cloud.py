"""What an agent with `runtime="cloud"` checks out, and how a session may choose among it."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from agentserve.sdk.events import CloudChoice, RepoChoice
from agentserve.sdk.options import Options
from agentserve.sdk.validation import git_urls
from agentserve.text.sanitize import Text

_FOLDER = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def _url(url: str) -> str:
    if git_urls.has_password(url):
        raise ValueError("holds a password or a token; name a secret in Repo(secret=...) instead")
    if not git_urls.is_url(url):
        raise ValueError(f"{url[:200]!r} is not a Git URL; give one that {git_urls.URL_FORMS}")
    return url


def _ref(ref: str) -> str:
    if not git_urls.is_ref(ref):
        raise ValueError(f"{ref!r} is not the name of a branch, a tag or a commit")
    return ref


def _repo_from_url(value: Any) -> Any:
    return {"url": value} if isinstance(value, str) else value


def check_variables(env: dict[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not _VARIABLE.fullmatch(name):
            raise ValueError(f"{name!r} is not a variable's name; use letters, digits and _")
        if "\0" in value:
            raise ValueError(f"the value of {name} holds a NUL; take it out")
    return env


Url = Annotated[str, Field(max_length=500), AfterValidator(_url)]
Ref = Annotated[str, Field(max_length=200), AfterValidator(_ref)]


class Repo(Options):
    """A repository at a branch, a tag or a commit; with no `ref`, at its default branch.

    `secret` names one of the agent's secrets, which holds a token or `user:password`.
    """

    url: Url
    ref: Ref | None = None
    name: str | None = None
    secret: str | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            url: str,
            ref: str | None = None,
            *,
            name: str | None = None,
            secret: str | None = None,
        ) -> None: ...

    else:

        def __init__(self, /, url: str = "", ref: str | None = None, **fields: Any) -> None:
            super().__init__(url=url, ref=ref, **fields)

    @property
    def label(self) -> str:
        """What it goes by. In a workspace with several repositories, that is its folder."""
        return self.name or re.split("[/:]", _bare(self.url))[-1]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not _FOLDER.fullmatch(self.label):
            raise ValueError(
                f"{self.label!r} cannot be a folder's name; give a name= of letters, digits, "
                "_, . and -"
            )
        if self.secret and not self.url.startswith(("https://", "http://")):
            raise ValueError("secret is for https:// and http:// URLs; ssh uses the worker's keys")
        return self


class Cloud(Options):
    """The repositories that a session works in, and variables for its commands."""

    repos: list[Annotated[Repo, BeforeValidator(_repo_from_url)]] = []
    env: Annotated[dict[str, Text], AfterValidator(check_variables)] = {}

    if TYPE_CHECKING:

        def __init__(
            self, *, repos: Sequence[Repo | str] = ..., env: Mapping[str, str] = ...
        ) -> None: ...

    @model_validator(mode="after")
    def _check_repeats(self) -> Self:
        for index, repo in enumerate(self.repos):
            for earlier in self.repos[:index]:
                if _identity(earlier.url) == _identity(repo.url):
                    raise ValueError(f"repos has {repo.url} twice; keep one")
                if earlier.label.lower() == repo.label.lower():
                    raise ValueError(f"two repos are named {repo.label!r}; give one a name=")
        return self

    def listed(self, url: str) -> Repo | None:
        return next((repo for repo in self.repos if _identity(repo.url) == _identity(url)), None)

    def choose(self, requested: "Cloud | None" = None) -> CloudChoice:
        """What a new session checks out. Raises ValueError for a request beyond these settings."""
        if requested and requested.env:
            raise ValueError("env is the agent's to set. A session may choose only repos")
        chosen: list[RepoChoice] = []
        for wanted in (requested and requested.repos) or self.repos:
            if (own := self.listed(wanted.url)) is None:
                known = ", ".join(repo.url for repo in self.repos) or "none"
                raise ValueError(f"The agent does not list {wanted.url}. It lists: {known}")
            if wanted.name not in (None, own.name) or wanted.secret not in (None, own.secret):
                raise ValueError("name and secret are the agent's to set. Give only url and ref")
            if any(each.url == own.url for each in chosen):
                raise ValueError(f"repos has {own.url} twice. Keep one")
            chosen.append(RepoChoice(url=own.url, ref=wanted.ref or own.ref))
        return CloudChoice(repos=chosen)

    def describe(self) -> dict[str, Any]:
        repos = [repo.model_dump() | {"name": repo.label} for repo in self.repos]
        return {"repos": repos, "env": sorted(self.env)}


def _bare(url: str) -> str:
    return url.rstrip("/").removesuffix(".git").rstrip("/")


def _identity(url: str) -> str:
    """A forge spells one repository in several ways. Git is only ever given the agent's."""
    return _bare(url).lower() if url.startswith(("https://", "http://")) else _bare(url)
