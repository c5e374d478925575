"""The GitHub channel that a command is about: its credentials, and its route on a server."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Option

from agentserve.cli.project.folders import loaded
from agentserve.cli.remote.connection import Target, connect
from agentserve.cli.terminal import CliError, UsageError
from agentserve.client import ApiError
from agentserve.integrations.github.errors import GitHubError
from agentserve.integrations.github.event_names import ACTIONS
from agentserve.loader import LoadError, find_agents
from agentserve.sdk.github.channel import GitHubChannel
from agentserve.server_handle import announced
from agentserve.text.error_hints import hint

if TYPE_CHECKING:  # It brings httpx, which `--help` does without.
    from agentserve.sdk.github.client import GitHub

T = TypeVar("T")
Send = Callable[[bytes, Mapping[str, str]], dict[str, Any]]
ChannelId = Annotated[
    str | None,
    Option("--channel", metavar="ID", help="The GitHub channel, where there are several."),
]


@dataclass(frozen=True)
class ChannelConfig:
    """Outside an agent's folder it has no `slug` or `id`, a default channel and the environment."""

    channel: GitHubChannel
    env: Mapping[str, str]
    slug: str | None = None
    id: str | None = None

    @property
    def secret(self) -> str:
        return self.channel.webhook_secret(self.env)

    def ask(self, work: Callable[["GitHub"], Awaitable[T]]) -> T:
        """Run something that reads from GitHub."""
        import httpx

        from agentserve.sdk.github.client import GitHub

        async def run() -> T:
            allowed = self.channel.settings.permissions
            async with httpx.AsyncClient(timeout=30) as http:
                return await work(GitHub(self.env, lambda: http, permissions=allowed, dry_run=True))

        try:
            return asyncio.run(run())
        except GitHubError as error:
            raise CliError(str(error)) from None


def find(target: Target, channel_id: str | None) -> ChannelConfig:
    found, broken = [], []
    paths = find_agents(target.folder.resolve())
    for path in (path for path in paths if target.slug in (None, path.name)):
        try:
            project = loaded(path)
        except LoadError as error:
            broken.append(f"{path.name} does not load:\n{error}")
            continue
        found += [
            ChannelConfig(channel, channel.environment(project.env), project.slug, name)
            for name, channel in project.channels.items()
            if isinstance(channel, GitHubChannel) and channel_id in (None, name)
        ]
    if broken and not found:
        raise CliError("\n".join(broken))
    if len(found) > 1:
        raise _several([(each.slug, each.id) for each in found])
    return found[0] if found else ChannelConfig(GitHubChannel(), os.environ, id=channel_id)


@contextmanager
def route(target: Target, setting: ChannelConfig) -> Iterator[Send]:
    """Yield what posts one delivery to the channel, on a server that is already running."""
    # A temporary server would stop before the agent had done anything.
    if not (target.is_remote or announced(target.state)):
        raise CliError("No server is running here. Start `agentserve dev`, or name one with --url.")
    with connect(target) as agents:
        same = [agent for agent in agents if agent.slug == setting.slug]
        found = [
            (agent, each["id"])
            for agent in same or agents
            for each in agent.info()["channels"]
            if each["kind"] == "github" and setting.id in (None, each["id"])
        ]
        if not found:
            raise CliError(f"The server has no GitHub channel {setting.id or ''}".strip() + ".")
        if len(found) > 1:
            raise _several([(agent.slug, name) for agent, name in found])
        ((agent, name),) = found
        try:
            yield partial(agent.client.deliver, agent.path("channels", name))
        except ApiError as error:
            # The token has passed by now, so a refusal is the channel's and no token would help.
            raise CliError(error.message) from None


def outcome(answer: Mapping[str, Any]) -> str:
    """A server's answer to a delivery, in a few words."""
    if answer.get("duplicate"):
        return "a repeat"
    if answer["status"] in ("skipped", "failed"):
        return f"{answer['status']}: {answer.get('reason')}"
    return f"accepted as {', '.join(answer.get('sessionIds') or [answer['deliveryId']])}"


def names(events: str | None) -> list[str]:
    return (events or "").replace(",", " ").split()


def check_known(events: list[str], doing: str) -> None:
    for event in events:
        if event not in ACTIONS:
            raise UsageError(f"--events: {event!r} cannot be {doing}; {hint(event, ACTIONS)}")


def _several(found: list[tuple[Any, Any]]) -> UsageError:
    choices = ", ".join(f"--slug {slug} --channel {name}" for slug, name in found)
    return UsageError(f"Choose a GitHub channel: {choices}.")
