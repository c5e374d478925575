"""One message of the model, as one or more messages in Slack.

A piece that is finished is stored with its end, and the next one starts there. How much of an
open piece has been streamed is known only in memory: whoever else meets it rewrites it whole.
"""

import time
from dataclasses import dataclass

from agentserve.integrations.slack.api import SlackError
from agentserve.integrations.slack.text import cut, neutralize_mentions, piece, settled
from channels_app.slack.threads import Post, Thread, ignore_permanent_error

# Slack has been seen to close a stream after five minutes.
ROTATE_SECONDS = 240


@dataclass
class _Stream:
    ts: str
    began: float
    shown: str
    end: int


class SlackReply:
    def __init__(self, thread: Thread, message_id: str) -> None:
        self._thread, self._id = thread, message_id
        self._start = 0
        self._stream: _Stream | None = None

    @property
    def _mark(self) -> str:
        return f"{self._id}:{self._start}"

    async def grow(self, text: str, user: str, team: str) -> None:
        """Show the text so far. After an error, leave the rest to a new `SlackReply`."""
        text = settled(text)
        await self._skip_finished()
        if self._stream and time.monotonic() - self._stream.began > ROTATE_SECONDS:
            await self._close(text, self._stream.end)
        while (end := cut(text, self._start)) < len(text):
            await self._close(text, end)
        wanted = neutralize_mentions(piece(text, self._start, end, closed=False))
        if not text[self._start :].strip():
            return
        if self._stream:
            await self._append(self._stream, text, wanted)
        elif await self._thread.recall(self._mark):
            await self._close(text, end)
        else:
            ts = await self._thread.open_stream(self._mark, wanted, user, team)
            self._stream = _Stream(ts, time.monotonic(), wanted, end)

    async def finish(self, text: str) -> None:
        await self._skip_finished()
        while text[self._start :].strip():
            await self._close(text, cut(text, self._start))

    async def withdraw(self) -> None:
        while post := await self._thread.recall(self._mark):
            await self._thread.remove(self._mark)
            if post.end is None:
                return
            self._start = post.end

    async def _skip_finished(self) -> None:
        while not self._stream and (post := await self._thread.recall(self._mark)) and post.end:
            self._start = post.end

    async def _append(self, stream: _Stream, text: str, wanted: str) -> None:
        if not wanted.startswith(stream.shown):
            return await self._close(text, len(text))
        if not (rest := wanted.removeprefix(stream.shown)):
            return None
        fields = {"channel": self._thread.channel, "ts": stream.ts, "markdown_text": rest}
        try:
            await self._thread.api.call("chat.appendStream", patient=False, **fields)
            stream.shown, stream.end = wanted, len(text)
        except SlackError as error:
            if error.code == "message_not_in_streaming_state":
                await self._close(text, stream.end)
            elif error.code != "ratelimited":
                raise

    async def _close(self, text: str, end: int) -> None:
        stream, self._stream = self._stream, None
        markdown = piece(text, self._start, end)
        if stream and await self._stop(stream, neutralize_mentions(markdown)):
            await self._thread.remember(self._mark, Post(time.time(), stream.ts, end=end))
        elif text[self._start : end].strip():
            await self._thread.say(self._mark, markdown, end)
        else:
            await self._thread.remember(self._mark, Post(time.time(), end=end))
        self._start = end

    async def _stop(self, stream: _Stream, wanted: str) -> bool:
        """End a stream with the rest of its text, if that is all that it takes."""
        if not wanted.startswith(stream.shown):
            return False
        with ignore_permanent_error():
            await self._thread.stop_stream(self._mark, stream.ts, wanted.removeprefix(stream.shown))
            return True
        return False
