"""What an author can set on a `GitHubChannel`."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    AliasGenerator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from agentserve.integrations.github import access
from agentserve.integrations.github.errors import GitHubError
from agentserve.sdk.environment import Environment
from agentserve.sdk.options import Count, Options, Seconds
from agentserve.sdk.validation.names import SECRET_NAME
from agentserve.text.error_hints import hint


def _pattern(name: str) -> str:
    if not access.REPOSITORY.fullmatch(re.sub(r"/\*\Z", "/any", name)):
        raise ValueError(f"{name[:200]!r} is not a repository; write OWNER/NAME or OWNER/*")
    return name


Login = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*(\[bot\])?$")]
Name = Annotated[str, Field(min_length=1, max_length=100)]


class GitHubOptions(Options):
    model_config = ConfigDict(alias_generator=AliasGenerator(serialization_alias=to_camel))

    repositories: tuple[Annotated[str, AfterValidator(_pattern)], ...] | None
    permissions: access.Permissions
    api_url: str | None
    secret: str
    mention: Name | None
    commenters: Literal["writers", "anyone"] | tuple[Login, ...]
    bots: tuple[Login, ...]
    debounce: float = Field(ge=0, le=3600)
    max_turns_per_hour: Count | None
    replies: StrictBool
    reactions: StrictBool
    status: Name | None
    check_run: Name | None
    banner: StrictBool
    poll: StrictBool | None
    poll_interval: Seconds

    @field_validator("permissions", "commenters", mode="before")
    @classmethod
    def _known_word(cls, value: object, info: ValidationInfo) -> object:
        known = access.LEVELS if info.field_name == "permissions" else ("writers", "anyone")
        if isinstance(value, str) and value not in known:
            raise ValueError(f"{value!r} is unknown; {hint(value, known)}")
        return value

    @field_validator("secret")
    @classmethod
    def _is_a_name(cls, value: str) -> str:
        if not SECRET_NAME.fullmatch(value):
            raise ValueError(
                f"takes a secret's name, such as {access.WEBHOOK_SECRET}, not its value"
            )
        return value

    @model_validator(mode="after")
    def _may_post(self) -> Self:
        allowed = access.spelled_out(self.permissions)
        for option, names in self.needs.items():
            if all(allowed.get(name) != "write" for name in names):
                raise ValueError(f"{option} writes to {names[0]}, which `permissions` rules out")
        return self

    @property
    def needs(self) -> dict[str, tuple[str, ...]]:
        """Each option in use that posts, and the permissions of which it needs one."""
        posting = {
            "replies": ("pull_requests", "issues"),
            "banner": ("pull_requests", "issues"),
            "reactions": ("issues", "pull_requests"),
            "status": ("statuses",),
            "check_run": ("checks",),
        }
        return {option: names for option, names in posting.items() if getattr(self, option)}

    def allowlist(self, env: Mapping[str, str]) -> tuple[str, ...] | None:
        """None admits every repository."""
        if self.repositories is not None:
            return self.repositories
        env = Environment.of(env).for_server([access.REPOSITORIES])
        listed = env.get(access.REPOSITORIES, "").replace(",", " ").split()
        try:
            return tuple(map(_pattern, listed)) or None
        except ValueError as error:
            raise GitHubError(f"{access.REPOSITORIES}: {error}.") from None

    def named(self, env: Mapping[str, str]) -> list[str]:
        """The repositories that are listed one by one."""
        return [name for name in self.allowlist(env) or () if not name.endswith("/*")]

    def admits(self, repository: str, env: Mapping[str, str]) -> bool:
        listed, name = self.allowlist(env), repository.lower()
        spellings = (name, f"{name.partition('/')[0]}/*")
        return listed is None or any(each.lower() in spellings for each in listed)
