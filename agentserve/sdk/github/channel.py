"""`GitHubChannel`: webhooks or polling in, and replies, banners, statuses and checks out."""

import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agentserve.hosted_providers import origin
from agentserve.integrations.github import access, event_names
from agentserve.integrations.github.payloads import COMMENTS
from agentserve.sdk.channels.channel import HANDLER_SECONDS, Channel, F, taking
from agentserve.sdk.environment import Environment
from agentserve.sdk.github.options import GitHubOptions
from agentserve.text.error_hints import hint

BANNER_EVENTS = frozenset(
    {"turn.started", "turn.completed", "turn.failed", "action.started"}
    | {"approval.requested", "approval.resolved"}
    | {"question.requested", "question.answered", "question.cancelled"}
)


@dataclass(frozen=True)
class Listener:
    """An author's function. With no `events` or no `actions`, any will do."""

    function: Callable[..., Any]
    events: frozenset[str]
    actions: frozenset[str]

    def matches(self, event: str, action: str | None) -> bool:
        return (not self.events or event in self.events) and (
            not self.actions or action in self.actions
        )


class GitHubChannel(Channel):
    """Wakes the agent from GitHub, with a session for each pull request or issue.

    A handler takes `(ctx, event)`. It calls `ctx.send` or `ctx.defer`, or raises `Skip`.
    """

    kind = "github"
    driver = "channels_app.github.driver.GitHubDriver"

    def __init__(
        self,
        *,
        repositories: Sequence[str] | None = None,
        permissions: access.Permissions = access.DEFAULT_LEVEL,
        api_url: str | None = None,
        secret: str = access.WEBHOOK_SECRET,
        mention: str | None = None,
        commenters: Literal["writers", "anyone"] | Sequence[str] = "writers",
        bots: Sequence[str] = (),
        debounce: float = 0,
        max_turns_per_hour: int | None = 20,
        replies: bool = False,
        reactions: bool = False,
        status: str | None = None,
        check_run: str | None = None,
        banner: bool = False,
        poll: bool | None = None,
        poll_interval: float = 60,
        timeout: float = HANDLER_SECONDS,
    ) -> None:
        super().__init__(timeout=timeout)
        self.settings = GitHubOptions(
            repositories=repositories,
            permissions=permissions,
            api_url=api_url,
            secret=secret,
            mention=mention,
            commenters=commenters,
            bots=bots,
            debounce=debounce,
            max_turns_per_hour=max_turns_per_hour,
            replies=replies,
            reactions=reactions,
            status=status,
            check_run=check_run,
            banner=banner,
            poll=poll,
            poll_interval=poll_interval,
        )
        self.listeners: list[Listener] = []
        self.optional_secrets += [secret, access.TOKEN, access.APP_ID, access.APP_KEY]
        self.driver_route("POST", "/", "Take a delivery from a GitHub webhook.")
        if replies or status or check_run:
            self.driver_events |= {"turn.completed", "turn.failed"}
        if replies:
            self.driver_events.add("question.requested")
        if status or check_run:
            self.driver_events |= {"turn.started", "turn.resumed", "approval.requested"}
        if banner:
            self.driver_events |= BANNER_EVENTS

    def shares(self, key: str) -> bool:
        """The state describes the thread, and each event sets what it says of the sender."""
        return True

    def on_pull_request(self, *actions: str) -> Callable[[F], F]:
        """By default for opened, reopened, synchronize and ready_for_review."""
        usual = ("opened", "reopened", "synchronize", "ready_for_review")
        return self._listen(["pull_request"], actions or usual)

    def on_comment(self, *actions: str) -> Callable[[F], F]:
        """A comment on an issue, a pull request or a line, or a review's text. By default new."""
        given = actions or ("created",)
        return self._listen(COMMENTS, (*given, *["submitted"] * ("created" in given)))

    def on_issue(self, *actions: str) -> Callable[[F], F]:
        """By default for opened."""
        return self._listen(["issues"], actions or ("opened",))

    def on_check_suite(self, *actions: str) -> Callable[[F], F]:
        """By default for completed."""
        return self._listen(["check_suite"], actions or ("completed",))

    def on_check_run(self, *actions: str) -> Callable[[F], F]:
        """By default for completed."""
        return self._listen(["check_run"], actions or ("completed",))

    def on_workflow_run(self, *actions: str) -> Callable[[F], F]:
        """By default for completed."""
        return self._listen(["workflow_run"], actions or ("completed",))

    def on_status(self, *states: str) -> Callable[[F], F]:
        """By default for success, failure and error."""
        return self._listen(["status"], states or ("success", "failure", "error"))

    def on_event(self, *events: str) -> Callable[[F], F]:
        """Every action of the events of these names, or with none of every event."""
        for name in _words(events):
            if not re.fullmatch(event_names.EVENT, name):
                raise ValueError(f"{name!r} is not an event's name, such as 'release'")
        return self._listen(events, ())

    def _listen(self, events: Sequence[str], actions: Sequence[str]) -> Callable[[F], F]:
        known = [action for event in events for action in event_names.ACTIONS.get(event, ())]
        for action in _words(actions):
            if action != "*" and action not in known:
                advice = hint(action, dict.fromkeys(known))
                raise ValueError(f"there is no action {action!r}; {advice}")

        def register(function: F) -> F:
            taking(function, "ctx", "event")
            every = frozenset(() if "*" in actions else actions)
            self.listeners.append(Listener(function, frozenset(events), every))
            return function

        return register

    def listening(self, event: str, action: str | None) -> list[Listener]:
        """A status has its state as `action`."""
        return [each for each in self.listeners if each.matches(event, action)]

    @property
    def github_events(self) -> list[str]:
        """What a webhook has to send. `*` is every event."""
        return sorted({name for each in self.listeners for name in each.events or "*"})

    def environment(self, env: Mapping[str, str]) -> Mapping[str, str]:
        url, own = self.settings.api_url, Environment.of(env)
        if own.withheld is not None:
            env = own.for_server(_servers_settings(own.withheld, url))
        return ChainMap({access.API_URL: url}, env) if url else env  # type: ignore[arg-type]

    def webhook_secret(self, env: Mapping[str, str]) -> str:
        env = Environment.of(env).for_server([access.WEBHOOK_SECRET])
        return env.get(self.settings.secret, "").strip()

    def problems(self) -> list[str]:
        if self.listeners:
            return []
        return ["has no handler; put a function under @channel.on_pull_request() or the like"]

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "auth": "hmac",
            "authHeader": "X-Hub-Signature-256",
            "githubEvents": self.github_events,
            "settings": self.settings.model_dump(mode="json", by_alias=True),
        }


def _servers_settings(server: Mapping[str, str], api_url: str | None) -> list[str]:
    """The server's account works for a confined agent, but only at the server's own GitHub."""
    home = server.get(access.API_URL, "").strip() or access.PUBLIC_API
    if api_url and origin(api_url) != origin(home):
        return [access.REPOSITORIES]
    # PATH is where `gh` is looked for.
    return [
        access.REPOSITORIES,
        access.API_URL,
        access.TOKEN,
        access.APP_ID,
        access.APP_KEY,
        "PATH",
    ]


def _words(given: Sequence[str]) -> Sequence[str]:
    if not all(isinstance(each, str) for each in given):
        raise TypeError("takes names one by one, and needs its brackets: @channel.on_issue()")
    return given
