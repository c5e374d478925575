"""Keeps a history as a session does, storage included."""

import json

import pytest

from agentserve.providers.types import (
    AssistantMessage,
    ModelError,
    Notice,
    Request,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from agentserve.sdk.agent import Model

MODELS = {"chat": "chat:m", "responses": "openai:gpt-5", "anthropic": "anthropic:claude-sonnet-4-5"}
WEATHER = ToolSpec("weather", "Get the weather.", {"type": "object", "properties": {}})


def stored(reply):
    """Return the reply as it comes back from PostgreSQL, which reorders keys."""
    native = json.loads(json.dumps(reply.native, sort_keys=True))
    return AssistantMessage(reply.text, reply.calls, native)


class Conversation:
    def __init__(self, runner, client, model, env):
        self.runner, self.client, self.env = runner, client, env
        self.model = Model(model) if isinstance(model, str) else model
        self.instructions, self.tools, self.output_schema = "Be brief.", [WEATHER], None
        self.messages, self.parts = [], []

    async def complete(self):
        request = Request(self.instructions, self.messages, self.tools, self.output_schema)
        return await self.client.complete(self.model, request, self.env, self.parts.append)

    def send(self, text="Hello"):
        self.messages.append(UserMessage(text))
        return self.go_on()

    def go_on(self):
        self.parts.clear()
        reply = self.runner.run(self.complete())
        self.messages.append(stored(reply))
        self.messages += [ToolResult(call.call_id, "sunny") for call in reply.calls]
        return reply

    def error(self):
        with pytest.raises(ModelError) as caught:
            self.send()
        return caught.value

    @property
    def notices(self):
        return [part.text for part in self.parts if isinstance(part, Notice)]
