"""The app's messages in one thread. Each has a mark, by which it is posted once and found again.

Slack takes no idempotency key. So the intent is stored before a post, and an attempt that finds
an intent with no `ts` reads the thread before it posts.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from agentserve.integrations.slack.api import Api, SlackError
from agentserve.integrations.slack.text import as_message
from channels_app.deliveries.driver_store import DriverStore

_CLOCK_SKEW_SECONDS = 120
_KEPT_WITHOUT_SESSION_SECONDS = 30 * 86_400
_UNRENDERABLE = ("invalid_blocks", "msg_blocks_too_long", "msg_too_long")

CONVERSATION = re.compile(r"[CDG][A-Z0-9]{2,40}")


def thread_key(channel: str, ts: str) -> str:
    return f"{channel}:{ts}"


def is_thread_key(key: str) -> bool:
    return bool(re.fullmatch(rf"{CONVERSATION.pattern}:[0-9]{{1,20}}\.[0-9]{{1,20}}", key))


@dataclass
class Post:
    since: float
    ts: str | None = None
    streaming: bool = False
    end: int | None = None
    """For a finished piece of a reply, where in the reply's text it ends."""


@dataclass(frozen=True)
class Thread:
    """With no `ts` it is the channel itself."""

    api: Api
    store: DriverStore
    channel: str
    ts: str | None
    session_id: str | None = None

    async def recall(self, mark: str) -> Post | None:
        stored = await self.store.get(f"post:{mark}")
        return Post(**stored) if stored else None

    async def remember(self, mark: str, post: Post) -> None:
        ttl = None if self.session_id else _KEPT_WITHOUT_SESSION_SECONDS
        await self.store.set(f"post:{mark}", asdict(post), session_id=self.session_id, ttl=ttl)

    async def say(self, mark: str, markdown: str, end: int | None = None) -> str:
        message = as_message(markdown)
        try:
            return await self.put(mark, message, end)
        except SlackError as error:
            if error.code not in _UNRENDERABLE:
                raise
        # Slack turns Markdown into blocks, and a text can make more of them than it allows.
        return await self.put(mark, message | {"blocks": []}, end)

    async def put(self, mark: str, message: dict[str, Any], end: int | None = None) -> str:
        """Post a message, or rewrite the one that has this mark. Return its `ts`."""
        message = message | {"channel": self.channel, "metadata": _metadata(mark)}
        ts = await self._settle(mark)
        if not (ts and await self._unless_gone("chat.update", ts=ts, **message)):
            quiet = {"unfurl_links": False, "unfurl_media": False}
            ts = await self._create(mark, "chat.postMessage", **message, **quiet)
        await self.remember(mark, Post(time.time(), ts, end=end))
        return ts

    async def remove(self, mark: str) -> None:
        if ts := await self._settle(mark):
            await self._unless_gone("chat.delete", channel=self.channel, ts=ts)

    async def open_stream(self, mark: str, text: str, user: str, team: str) -> str:
        fields = {"markdown_text": text, "recipient_user_id": user, "recipient_team_id": team}
        ts = await self._create(mark, "chat.startStream", channel=self.channel, **fields)
        await self.remember(mark, Post(time.time(), ts, streaming=True))
        return ts

    async def stop_stream(self, mark: str, ts: str, rest: str = "") -> None:
        await self.api.call(
            "chat.stopStream",
            channel=self.channel,
            ts=ts,
            markdown_text=rest or None,
            metadata=_metadata(mark),
            session_status="processing",  # Otherwise Slack takes the turn for finished.
        )

    async def show_status(self, status: str) -> None:
        """A workspace may not offer the status line. One that is left on would stay for an hour."""
        clearing = status != "processing"
        fields = {"channel_id": self.channel, "thread_ts": self.ts, "status": status}
        try:
            await self.api.call("agents.sessions.setStatus", patient=clearing, **fields)
        except SlackError as error:
            if error.passing and clearing:
                raise

    async def post_ephemeral(self, user: str, text: str) -> None:
        """Say something that only one person sees. `text` is mrkdwn, and has been escaped."""
        fields = {"channel": self.channel, "thread_ts": self.ts, "user": user, "text": text}
        await self.api.call("chat.postEphemeral", patient=True, **fields)

    async def _create(self, mark: str, method: str, **fields: Any) -> str:
        streaming = method == "chat.startStream"
        await self.remember(mark, Post(time.time(), streaming=streaming))
        try:
            posted = await self.api.call(method, patient=not streaming, thread_ts=self.ts, **fields)
        except SlackError as error:
            if not error.uncertain:
                await self.store.delete(f"post:{mark}")
            raise
        return str(posted["ts"])

    async def _settle(self, mark: str) -> str | None:
        """Return the `ts` of the message with this mark, which by then is not streaming."""
        post = await self.recall(mark)
        ts = (post.ts or await self._search(mark, post)) if post else None
        if post and ts and post.streaming:
            with ignore_permanent_error():
                await self.stop_stream(mark, ts)
        return ts

    async def _search(self, mark: str, post: Post) -> str | None:
        """A stream gets its mark only as it stops, so it is the app's last message with none."""
        found, oldest = None, f"{post.since - _CLOCK_SKEW_SECONDS:.6f}"
        # Where the thread may not be read, a repeat is better than a loss.
        with ignore_permanent_error():
            own = (await self.api.call("auth.test"))["bot_id"]
            async for message in self.api.messages(self.channel, self.ts, oldest=oldest):
                if message.get("bot_id") == own and message["ts"] != self.ts:
                    if (metadata := message.get("metadata")) == _metadata(mark):
                        return str(message["ts"])
                    found = message["ts"] if post.streaming and not metadata else None
        return found

    async def _unless_gone(self, method: str, **fields: Any) -> bool:
        try:
            await self.api.call(method, **fields)
        except SlackError as error:
            if error.code != "message_not_found":
                raise
            return False
        return True


@contextmanager
def ignore_permanent_error() -> Iterator[None]:
    """Ignore a refusal that another attempt would get too."""
    try:
        yield
    except SlackError as error:
        if error.passing:
            raise


def _metadata(mark: str) -> dict[str, Any]:
    return {"event_type": "agentserve_post", "event_payload": {"mark": mark}}
