"""How to hold a conversation with each peer, over HTTP."""

import json
from collections.abc import AsyncIterator

import aiohttp

from benchmarks.compare.dialects import Conversation, TurnError, lines
from benchmarks.compare.model import Json


class Agno(Conversation):
    async def send(self, message: str) -> AsyncIterator[str]:
        form = {"message": message, "session_id": self.id, "background": "false"}
        async for name, data in self.server_sent("/agents/weather/runs", data=form):
            if name == "RunContent" and data.get("content"):
                yield data["content"]
            elif name == "RunError":
                raise TurnError(data.get("content"))


class Adk(Conversation):
    async def send(self, message: str) -> AsyncIterator[str]:
        body = {
            "appName": "weather",
            "userId": "user",
            "sessionId": self.id,
            "streaming": True,
            "newMessage": {"role": "user", "parts": [{"text": message}]},
        }
        async for _, data in self.server_sent("/run_sse", json=body):
            if error := data.get("error") or data.get("errorMessage"):
                raise TurnError(error)
            if data.get("partial"):
                for part in data.get("content", {}).get("parts", []):
                    if part.get("text"):
                        yield part["text"]


class Aegra(Conversation):
    thread = ""

    async def send(self, message: str) -> AsyncIterator[str]:
        self.thread = self.thread or (await self.post("/threads", {}))["thread_id"]
        body = {
            "assistant_id": "weather",
            "input": {"messages": [{"role": "user", "content": message}]},
            "stream_mode": ["messages-tuple"],
            "on_disconnect": "continue",
        }
        async for name, data in self.server_sent(f"/threads/{self.thread}/runs/stream", json=body):
            if name == "messages" and data[0]["type"] == "AIMessageChunk" and data[0]["content"]:
                yield data[0]["content"]
            elif name == "error":
                raise TurnError(data)


class PydanticAi(Conversation):
    # The library's default, which takes less CPU than an event for each token.
    debounce: float | None = 0.1

    async def send(self, message: str) -> AsyncIterator[str]:
        body = {"message": message, "debounce": self.debounce}
        async for _, text in self.server_sent(f"/chat/{self.id}", json=body):
            yield text


class PydanticAiUnmerged(PydanticAi):
    debounce = None


class Mastra(Conversation):
    async def send(self, message: str) -> AsyncIterator[str]:
        body = {"messages": message, "memory": {"thread": self.id, "resource": self.id}}
        async for _, chunk in self.server_sent("/api/agents/weather/stream", json=body):
            if chunk["type"] == "text-delta":
                yield chunk["payload"]["text"]
            elif chunk["type"] == "error":
                raise TurnError(chunk.get("payload"))


class AiSdk(Conversation):
    """The server stores nothing, so the client sends the whole history, as `useChat` does."""

    def __init__(self, http: aiohttp.ClientSession) -> None:
        super().__init__(http)
        self._messages: list[Json] = []

    async def send(self, message: str) -> AsyncIterator[str]:
        self._add("user", [{"type": "text", "text": message}])
        parts: list[Json] = []
        words = []
        async for _, chunk in self.server_sent("/chat", json={"messages": self._messages}):
            match chunk["type"]:
                case "text-delta":
                    words.append(chunk["delta"])
                    yield chunk["delta"]
                case "start-step":
                    parts.append({"type": "step-start"})
                case "tool-input-available":
                    call = {"toolCallId": chunk["toolCallId"], "input": chunk["input"]}
                    parts.append({"type": f"tool-{chunk['toolName']}", **call})
                case "tool-output-available":
                    parts[-1].update(state="output-available", output=chunk["output"])
                case "error":
                    raise TurnError(chunk["errorText"])
        self._add("assistant", [*parts, {"type": "text", "text": "".join(words)}])

    def _add(self, role: str, parts: list[Json]) -> None:
        self._messages.append({"id": str(len(self._messages)), "role": role, "parts": parts})


class Eve(Conversation):
    """A session's stream stays open after a turn, so the client closes it."""

    sessions = "/eve/v1/session"
    path = ""
    next_index = 0

    async def send(self, message: str) -> AsyncIterator[str]:
        sent = await self.post(self.path or self.sessions, {"message": message})
        self.path = f"{self.sessions}/{sent['sessionId']}"
        async with self.http.get(f"{self.path}/stream?startIndex={self.next_index}") as reply:
            async for batch in lines(reply):
                for entry in (json.loads(line.decode()) for line in batch if line.strip()):
                    if "$eve" in entry:  # It is about the connection, and has no index.
                        continue
                    self.next_index += 1
                    if (progress := entry.get("progress")) and progress["type"] == "content.delta":
                        yield progress["data"]["delta"]
                    ends = [
                        f["data"] for f in entry.get("facts", ()) if f["type"] == "turn.settled"
                    ]
                    if ends and ends[0]["outcome"] != "completed":
                        raise TurnError(ends[0])
                    if ends:
                        return
        raise TurnError("the stream ended before the turn did")
