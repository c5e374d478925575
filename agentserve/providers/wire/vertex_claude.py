"""Claude on Vertex AI: the model is named in the URL, and the version in the body."""

from agentserve.providers.endpoint import Account
from agentserve.providers.types import OnPart, Request
from agentserve.providers.wire.anthropic import AnthropicExchange
from agentserve.sdk.agent import Model


class VertexClaudeExchange(AnthropicExchange):
    def __init__(self, model: Model, request: Request, on_part: OnPart) -> None:
        super().__init__(model, request, on_part)
        del self.body["model"]
        self.body.setdefault("anthropic_version", "vertex-2023-10-16")

    @staticmethod
    def headers(key: str) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    @staticmethod
    def path_to(model: Model, account: Account) -> str:
        place = f"projects/{account.project}/locations/{account.region}"
        return f"/v1/{place}/publishers/anthropic/models/{model.name}:streamRawPredict"
