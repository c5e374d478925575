"""What each vendor's service expects and says, from its SDK and its documentation."""

from dataclasses import dataclass

KEY = "the-vendors-key"
_VERTEX = "projects/shop/locations/europe-west4/publishers"


@dataclass(frozen=True)
class Vendor:
    model: str
    format: str
    path: str
    too_long: str
    base: str = ""  # The path in the base URL, as people set it.
    key_header: str = "authorization"
    reasoning_field: str = "reasoning_content"

    @property
    def prefix(self):
        return self.model.partition(":")[0]

    @property
    def name(self):
        return self.model.partition(":")[2]


_AT_OPENAI = "This model's maximum context length is 8192 tokens. However, you requested 9000."
_AT_ANTHROPIC = "prompt is too long: 9000 tokens > 8192 maximum"
_AT_GOOGLE = "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."
_CHAT = "/v1/chat/completions"

VENDORS = {
    "openai": Vendor("openai:gpt-5", "responses", "/v1/responses", _AT_OPENAI, "/v1"),
    "chat": Vendor("chat:gpt-5", "chat", _CHAT, _AT_OPENAI, "/v1"),
    "anthropic": Vendor(
        "anthropic:claude-sonnet-4-5", "anthropic", "/v1/messages", _AT_ANTHROPIC, "", "x-api-key"
    ),
    "azure": Vendor("azure:gpt-5", "responses", "/openai/v1/responses", _AT_OPENAI, "/", "api-key"),
    "bedrock": Vendor(
        "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "converse",
        "/model/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/converse-stream",
        "Input is too long for requested model.",
    ),
    "vertex-claude": Vendor(
        "vertex:claude-sonnet-4-5@20250929",
        "anthropic",
        f"/v1/{_VERTEX}/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict",
        _AT_ANTHROPIC,
    ),
    "vertex-gemini": Vendor(
        "vertex:gemini-3.8-flash",
        "gemini",
        f"/v1beta1/{_VERTEX}/google/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
        _AT_GOOGLE,
    ),
    "gemini": Vendor(
        "gemini:gemini-3.8-flash",
        "gemini",
        "/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
        _AT_GOOGLE,
        key_header="x-goog-api-key",
    ),
    "mistral": Vendor(
        "mistral:mistral-large-latest",
        "chat",
        _CHAT,
        "Prompt contains 9000 tokens, too large for model with 8192 maximum context length",
        "/v1",
    ),
    "groq": Vendor(
        "groq:openai/gpt-oss-120b",
        "chat",
        f"/openai{_CHAT}",
        "Please reduce the length of the messages or completion.",
        reasoning_field="reasoning",
    ),
    "deepseek": Vendor("deepseek:deepseek-chat", "chat", "/chat/completions", _AT_OPENAI),
    "openrouter": Vendor(
        "openrouter:openai/gpt-4o",
        "chat",
        f"/api{_CHAT}",
        "This endpoint's maximum context length is 8192 tokens.",
        "/api/v1",
        reasoning_field="reasoning",
    ),
    "ollama": Vendor(
        "ollama:qwen3:8b",
        "chat",
        _CHAT,
        "the input length exceeds the context length",
        reasoning_field="reasoning",
    ),
}
