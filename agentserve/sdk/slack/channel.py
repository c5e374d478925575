"""`SlackChannel`: the agent as an app in a Slack workspace."""

from collections.abc import Sequence
from typing import Any

from agentserve.sdk.channels.channel import HANDLER_SECONDS, Channel
from agentserve.sdk.slack.options import SlackOptions

# The events that change what a thread shows, or after which the model may begin a reply.
DRAWN_EVENTS = frozenset(
    {"turn.queued", "turn.started", "turn.resumed", "turn.completed", "turn.failed"}
    | {"message.completed", "message.discarded", "action.result", "session.waiting"}
    | {"approval.requested", "approval.updated", "approval.resolved"}
    | {"file.created", "file.unreadable"}
    | {"question.requested", "question.answered", "question.cancelled"}
)


class SlackChannel(Channel):
    """Answers mentions and direct messages over Socket Mode, with a session for each thread.

    The tokens are the secrets `<env_prefix>_BOT_TOKEN` and `<env_prefix>_APP_TOKEN`. `watch` takes
    channel IDs, and `users` and `approvers` take member IDs.
    """

    kind = "slack"
    driver = "channels_app.slack.driver.SlackDriver"

    def __init__(
        self,
        *,
        env_prefix: str = "SLACK",
        mentions: bool = True,
        direct_messages: bool = True,
        thread_replies: bool = True,
        watch: Sequence[str] = (),
        watch_bots: bool = False,
        debounce: float = 5,
        users: Sequence[str] | None = None,
        author_only: bool = False,
        approvers: Sequence[str] = (),
        stream: bool = True,
        prompts: Sequence[str] = (),
        timeout: float = HANDLER_SECONDS,
    ) -> None:
        super().__init__(timeout=timeout)
        self.settings = SlackOptions(
            env_prefix=env_prefix,
            mentions=mentions,
            direct_messages=direct_messages,
            thread_replies=thread_replies,
            watch=watch,
            watch_bots=watch_bots,
            debounce=debounce,
            users=users,
            author_only=author_only,
            approvers=approvers,
            stream=stream,
            prompts=prompts,
        )
        self.optional_secrets += self.settings.token_names
        self.driver_events |= DRAWN_EVENTS

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "settings": self.settings.model_dump(mode="json", by_alias=True)
        }
