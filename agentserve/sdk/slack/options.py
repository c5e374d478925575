"""What an author can set on a `SlackChannel`."""

import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, AliasGenerator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from agentserve.sdk.options import Options


def _id_of(what: str, letters: str, where: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(f"[{letters}][A-Z0-9]{{2,40}}", value):
            kind = f"a {what} ID such as {letters[0]}0123ABCD"
            raise ValueError(f"{value[:50]!r} is not {kind}; Slack shows it {where}")
        return value

    return AfterValidator(check)


def _check_prefix(value: str) -> str:
    if not (value.isascii() and value.isidentifier() and value[0] != "_" and len(value) <= 100):
        raise ValueError("use up to 100 letters, digits and _, starting with a letter")
    return value


UserId = Annotated[str, _id_of("member", "UW", "in the menu of a profile")]
ChannelId = Annotated[str, _id_of("channel", "CG", "at the foot of a channel's details")]
Prompt = Annotated[str, Field(min_length=1, max_length=3000)]


class Tokens(NamedTuple):
    bot: str
    app: str


KINDS = Tokens("xoxb-", "xapp-")


def token_fault(token: str, start: str) -> str | None:
    if not token:
        return "is not set"
    if not token.startswith(start):
        return f"must start with {start}"
    return None if re.fullmatch("[!-~]+", token) else "contains an invalid character"


class SlackOptions(Options):
    model_config = ConfigDict(alias_generator=AliasGenerator(serialization_alias=to_camel))

    env_prefix: Annotated[str, AfterValidator(_check_prefix)]
    mentions: bool
    direct_messages: bool
    thread_replies: bool
    watch: tuple[ChannelId, ...]
    watch_bots: bool
    debounce: float = Field(ge=0, le=3600)
    users: tuple[UserId, ...] | None
    author_only: bool
    approvers: tuple[UserId, ...]
    stream: bool
    prompts: tuple[Prompt, ...] = Field(max_length=4)

    @property
    def token_names(self) -> Tokens:
        prefix = self.env_prefix.rstrip("_")
        return Tokens(f"{prefix}_BOT_TOKEN", f"{prefix}_APP_TOKEN")

    def tokens(self, env: Mapping[str, str]) -> Tokens:
        return Tokens(*(env.get(name, "").strip() for name in self.token_names))

    def token_faults(self, tokens: Tokens) -> list[str]:
        """Say what is plainly wrong with the tokens, without asking Slack."""
        named = zip(self.token_names, map(token_fault, tokens, KINDS), strict=True)
        return [f"{name} {fault}." for name, fault in named if fault]

    @property
    def suggested_prompts(self) -> list[dict[str, str]]:
        return [
            {"title": prompt if len(prompt) <= 75 else f"{prompt[:74]}…", "message": prompt}
            for prompt in self.prompts
        ]
