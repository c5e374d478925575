"""Which events may wake the agent. Each function raises `Skip` with the reason."""

from collections.abc import Mapping

from agentserve.integrations.github import markdown
from agentserve.integrations.github.errors import GitHubError, NoCredentials
from agentserve.integrations.github.payloads import (
    CommentEvent,
    GitHubEvent,
    RunEvent,
    StatusEvent,
    User,
)
from agentserve.sdk.channels.exceptions import Skip
from agentserve.sdk.github.channel import GitHubChannel
from agentserve.sdk.github.client import GitHub
from agentserve.sdk.github.options import GitHubOptions

_OWN = "The agent caused this event itself."


def check_payload(
    channel: GitHubChannel, env: Mapping[str, str], event: GitHubEvent, *, offline: bool = False
) -> None:
    """The checks that need no request, and so come before the acknowledgement.

    An eval that is `offline` reaches no repository, so the allowlist is not for it.
    """
    settings = channel.settings
    if event.event == "ping":
        raise Skip("A ping: the webhook reaches this channel.")
    if event.repository is None and settings.allowlist(env) is not None:
        raise Skip("The event names no repository, and the channel has an allowlist.")
    if event.repository and not (offline or settings.admits(event.repository.full_name, env)):
        raise Skip(f"{event.repository.full_name} is not among the channel's repositories.")
    if not channel.listening(event.event, event.verb):
        raise Skip(f"The channel has no handler for {event.topic}.")
    if isinstance(event, StatusEvent):
        if event.context == settings.status:
            raise Skip(_OWN)
    elif not isinstance(event, RunEvent):  # CI's results come from bots as a rule.
        _no_bot(settings, event.sender)
    if isinstance(event, CommentEvent):
        _addressed(settings, event)


async def check_with_api(settings: GitHubOptions, github: GitHub, event: GitHubEvent) -> None:
    if (bot := _bot_behind(event)) and bot == await _own_login(github):
        raise Skip(_OWN)
    if isinstance(event, CommentEvent) and settings.commenters == "writers":
        login = event.sender.login
        # A bot that got this far is one of `bots`, and GitHub gives no bot a role.
        if not (event.sender.is_bot or await _can_write(github, login)):
            raise Skip(f"{login} has no write access to {event.repository.full_name}.")


def _no_bot(settings: GitHubOptions, sender: User | None) -> None:
    if sender and sender.is_bot and not _among(sender, settings.bots):
        raise Skip(f"{sender.login} is a bot, and not among the channel's `bots`.")


def _addressed(settings: GitHubOptions, event: CommentEvent) -> None:
    text, sender = event.comment.body, event.sender
    # With a person's token, only the mark tells the agent's comments from that person's.
    if markdown.is_marked(text):
        raise Skip("An agent wrote this comment.")
    if not text.strip():
        raise Skip("It has no text.")
    if mention := settings.mention:
        if not markdown.says(text, mention):
            raise Skip(f"The comment does not say {mention}.")
        before = (event.changes or {}).get("body")
        if event.action == "edited" and (
            not isinstance(before, dict) or markdown.says(str(before.get("from")), mention)
        ):
            raise Skip(f"The edit did not add {mention}.")
    listed = settings.commenters
    if isinstance(listed, tuple) and not (sender.is_bot or _among(sender, listed)):
        raise Skip(f"{sender.login} is not among the channel's `commenters`.")


def _among(user: User, logins: tuple[str, ...]) -> bool:
    name = user.login.lower()
    return any(each.lower() in (name, name.removesuffix("[bot]")) for each in logins)


def _bot_behind(event: GitHubEvent) -> str | None:
    if not isinstance(event, RunEvent):
        return event.sender.login if event.sender and event.sender.is_bot else None
    # A check's sender is whoever pushed, and Re-run on the agent's own check is a person's request.
    made = event.action in ("created", "completed")
    return f"{event.run.app.get('slug')}[bot]" if made and event.run.app else None


async def _own_login(github: GitHub) -> str | None:
    try:
        return await github.login()
    except NoCredentials:
        return None  # Then it has posted nothing.


async def _can_write(github: GitHub, login: str) -> bool:
    try:
        return await github.can_write(login)
    except GitHubError as error:
        if error.passing:
            raise
        # Not a skip: once the credentials are put right, Retry finds the comment waiting.
        raise GitHubError(f"Cannot tell whether {login} has write access. {error}") from None
