"""How to hold a conversation over HTTP, with agentserve or with the model itself."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from itertools import count
from typing import Any

import aiohttp

from benchmarks.compare import workload
from benchmarks.compare.model import FORECAST, Json


class TurnError(Exception):
    """The server reported a failure, or sent the wrong text."""


def client(url: str) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        url,
        # Uvicorn closes a connection that has been idle for 5 s, which could race with its reuse.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    )


async def lines(reply: aiohttp.ClientResponse) -> AsyncIterator[list[bytes]]:
    """Yield whole lines, as many at a time as have arrived."""
    rest = b""
    async for block in reply.content.iter_any():
        *whole, rest = (rest + block).split(b"\n")
        yield whole


class Conversation(ABC):
    """One session. The first message creates it."""

    def __init__(self, http: aiohttp.ClientSession) -> None:
        self.http = http
        self.id = str(uuid.uuid4())
        self.headers: dict[str, str] = {}

    @abstractmethod
    def send(self, message: str) -> AsyncIterator[str]:
        """Send a message, and yield the reply's text until the turn ends."""

    async def post(self, path: str, body: Json) -> Any:
        async with self.http.post(path, json=body, headers=self.headers) as reply:
            return await reply.json()

    async def server_sent(self, path: str, **options: Any) -> AsyncIterator[tuple[str, Any]]:
        """POST, and yield each event's name and data."""
        async with self.http.post(path, **options) as reply:
            name = ""
            async for batch in lines(reply):
                for line in batch:
                    if line.startswith(b"data:") and line[5:].strip() != b"[DONE]":
                        yield name, json.loads(line[5:].decode())
                    elif line.startswith(b"event:"):
                        name = line[6:].strip().decode()
                    elif not line.strip():
                        name = ""


class Direct(Conversation):
    """Both model calls of a standard turn. It parses each chunk once, and does nothing else."""

    async def send(self, message: str) -> AsyncIterator[str]:
        user = {"role": "user", "content": message}
        for messages in ([user], [user, {"role": "tool", "content": FORECAST}]):
            body = {"messages": messages, "stream": True}
            async for _, data in self.server_sent("/v1/chat/completions", json=body):
                if data["choices"] and (text := data["choices"][0]["delta"].get("content")):
                    yield text


class Agentserve(Conversation):
    """The caller is trusted for being on this machine."""

    sessions = "/weather/v1/session"
    path = ""
    token = ""
    next_index = 0

    async def send(self, message: str) -> AsyncIterator[str]:
        async with await self.open(message) as reply:
            async for text in self.text(reply):
                yield text

    async def open(self, message: str, **fields: Any) -> aiohttp.ClientResponse:
        """Send a message that is answered with its stream, and read up to the first event."""
        body = self._body(message) | fields | {"stream": True}
        reply = await self.http.post(self.path or self.sessions, json=body, headers=self.headers)
        self._accept(json.loads(await reply.content.readline()))
        return reply

    async def submit(self, message: str) -> None:
        self._accept(await self.post(self.path or self.sessions, self._body(message)))

    def _body(self, message: str) -> Json:
        return {"message": message} | ({"continuationToken": self.token} if self.token else {})

    def _accept(self, sent: Json) -> None:
        self.path, self.token = f"{self.sessions}/{sent['sessionId']}", sent["continuationToken"]

    async def stream(self, **query: str) -> aiohttp.ClientResponse:
        query["startIndex"] = str(self.next_index)
        return await self.http.get(f"{self.path}/stream", params=query, headers=self.headers)

    async def events(self, reply: aiohttp.ClientResponse) -> AsyncIterator[Json]:
        async for batch in lines(reply):
            for line in filter(None, batch):
                event = json.loads(line.decode())
                if event["index"] != self.next_index:
                    raise TurnError("the stream skipped or repeated an event")
                self.next_index += 1
                if event["type"] == "turn.failed":
                    raise TurnError(event["data"]["message"])
                yield event

    async def text(self, reply: aiohttp.ClientResponse) -> AsyncIterator[str]:
        completed = False
        async for event in self.events(reply):
            if event["type"] == "message.appended":
                yield event["data"]["delta"]
            completed = completed or event["type"] == "turn.completed"
        if not completed:
            raise TurnError("the stream ended before the turn did")


class EndUser(Agentserve):
    """Each conversation is the next user's, and every request carries that user's token."""

    _numbers = count()

    def __init__(self, http: aiohttp.ClientSession) -> None:
        super().__init__(http)
        token = workload.user_token(next(self._numbers) % workload.USERS)
        self.headers = {"Authorization": f"Bearer {token}"}
