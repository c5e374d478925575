"""The hosted model providers, a row each, and the names of their settings."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

# The first three are spoken by `providers/wire/`, and the others through pydantic-ai.
Wire = Literal["responses", "chat", "anthropic", "converse", "gemini"]


class Setting(NamedTuple):
    """A value that goes into a URL, so `pattern` must keep it from naming another host."""

    name: str
    title: str
    pattern: str
    example: str


class HostedProvider(NamedTuple):
    title: str
    prefixes: Mapping[str, Wire]
    key_name: str
    url_name: str
    default_url: str = ""  # Empty where the address depends on the account or the region.
    default_model: str = ""
    price_list: str = ""  # The provider's id in genai-prices.
    url_path: str = ""  # What the base URL ends with. People often leave it out.
    needs_key: bool = True
    quirks: Mapping[str, Any] = {}  # Fields of `Quirks`, which the first request already has.
    settings: tuple[Setting, ...] = ()
    # A cloud's own hosts, as a pattern. Without a key, they get the cloud's credentials.
    cloud_hosts: str = ""

    def owns(self, url: str) -> bool:
        scheme, host, port = origin(url) or ("", "", 0)
        return (scheme, port) == ("https", 443) and bool(re.fullmatch(self.cloud_hosts, host))


AWS_REGION = Setting("AWS_REGION", "Region", r"[a-z]{2,4}(?:-[a-z]+)+-[0-9]+", "us-east-1")
GOOGLE_PROJECT = Setting("GOOGLE_CLOUD_PROJECT", "Project", r"[a-z0-9][a-z0-9.:-]*", "my-project")
GOOGLE_LOCATION = Setting(
    "GOOGLE_CLOUD_LOCATION", "Location", r"global|us|eu|[a-z]+-[a-z]+[0-9]+", "global"
)

HOSTED = (
    HostedProvider(
        title="OpenAI and compatible servers",
        prefixes={"openai": "responses", "chat": "chat"},
        key_name="OPENAI_API_KEY",
        url_name="OPENAI_BASE_URL",
        default_url="https://api.openai.com/v1",
        default_model="openai:gpt-6.2-sol",
        price_list="openai",
    ),
    HostedProvider(
        title="Anthropic",
        prefixes={"anthropic": "anthropic"},
        key_name="ANTHROPIC_API_KEY",
        url_name="ANTHROPIC_BASE_URL",
        default_url="https://api.anthropic.com",
        default_model="anthropic:claude-sonnet-5-5",
        price_list="anthropic",
    ),
    HostedProvider(
        title="Azure OpenAI",
        prefixes={"azure": "responses"},
        key_name="AZURE_OPENAI_API_KEY",
        url_name="AZURE_OPENAI_ENDPOINT",
        price_list="azure",
        url_path="/openai/v1",
        cloud_hosts=r"[a-z0-9-]+\.(?:openai|services\.ai|cognitiveservices)\.azure\.com",
    ),
    HostedProvider(
        title="Amazon Bedrock",
        prefixes={"bedrock": "converse"},
        key_name="AWS_BEARER_TOKEN_BEDROCK",
        url_name="AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        price_list="aws",
        settings=(AWS_REGION,),
        cloud_hosts=rf"bedrock-runtime(?:-fips)?\.({AWS_REGION.pattern})\.amazonaws\.com",
    ),
    HostedProvider(
        title="Google Vertex AI",
        prefixes={"vertex": "gemini"},
        key_name="VERTEX_API_KEY",
        url_name="VERTEX_BASE_URL",
        price_list="google",
        settings=(GOOGLE_PROJECT, GOOGLE_LOCATION),
        cloud_hosts=r"(?:(?:([a-z]+-[a-z]+[0-9]+)-)?aiplatform|aiplatform\.(us|eu)\.rep)"
        r"\.googleapis\.com",
    ),
    HostedProvider(
        title="Google Gemini",
        prefixes={"gemini": "gemini"},
        key_name="GEMINI_API_KEY",
        url_name="GEMINI_BASE_URL",
        default_url="https://generativelanguage.googleapis.com",
        price_list="google",
    ),
    HostedProvider(
        title="Mistral",
        prefixes={"mistral": "chat"},
        key_name="MISTRAL_API_KEY",
        url_name="MISTRAL_BASE_URL",
        default_url="https://api.mistral.ai/v1",
        price_list="mistral",
        quirks={"short_ids": True, "strict_roles": True, "stream_options": False},
    ),
    HostedProvider(
        title="Groq",
        prefixes={"groq": "chat"},
        key_name="GROQ_API_KEY",
        url_name="GROQ_BASE_URL",
        default_url="https://api.groq.com/openai/v1",
        price_list="groq",
        url_path="/openai/v1",
    ),
    HostedProvider(
        title="DeepSeek",
        prefixes={"deepseek": "chat"},
        key_name="DEEPSEEK_API_KEY",
        url_name="DEEPSEEK_BASE_URL",
        default_url="https://api.deepseek.com",
        price_list="deepseek",
        quirks={"least_reasoning": ""},
    ),
    HostedProvider(
        title="OpenRouter",
        prefixes={"openrouter": "chat"},
        key_name="OPENROUTER_API_KEY",
        url_name="OPENROUTER_BASE_URL",
        default_url="https://openrouter.ai/api/v1",
        price_list="openrouter",
    ),
    HostedProvider(
        title="Ollama",
        prefixes={"ollama": "chat"},
        key_name="OLLAMA_API_KEY",
        url_name="OLLAMA_BASE_URL",
        default_url="http://localhost:11434/v1",
        url_path="/v1",
        needs_key=False,
    ),
)
BY_PREFIX = {prefix: provider for provider in HOSTED for prefix in provider.prefixes}
BY_KEY_NAME = {provider.key_name: provider for provider in HOSTED}
BY_URL_NAME = {provider.url_name: provider for provider in HOSTED}
CLOUD_SETTINGS = {setting.name: setting for provider in HOSTED for setting in provider.settings}
DEFAULT_MODEL_NAME = "AGENTSERVE_MODEL"
PRICES_NAME = "AGENTSERVE_MODEL_PRICES"
# These are stored like secrets, but may be shown unless they hold a password.
PLAIN_SETTINGS = (*BY_URL_NAME, *CLOUD_SETTINGS, DEFAULT_MODEL_NAME, PRICES_NAME)
MODEL_SETTINGS = (*BY_KEY_NAME, *PLAIN_SETTINGS)
AWS_KEY_NAMES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def usual_model(env: Mapping[str, str]) -> str:
    """Return the default model of the first provider that has both one and a key."""
    return next(filter(None, (each.default_model for each in HOSTED if env.get(each.key_name))), "")


def needing_a_model_name(env: Mapping[str, str | None]) -> HostedProvider | None:
    """Return a provider that is set up, but has no default model."""
    given = (each for each in HOSTED if env.get(each.key_name) or env.get(each.url_name))
    return next((each for each in given if not each.default_model), None)


def wire_of(prefix: str, name: str) -> Wire:
    if prefix == "vertex" and name.startswith("claude"):
        return "anthropic"
    return "chat" if prefix == "local" else BY_PREFIX[prefix].prefixes[prefix]


@lru_cache(maxsize=256)
def origin(url: str) -> tuple[str, str, int] | None:
    """Return the scheme, host and port that a request would go to, or None for a bad URL."""
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        return None
    # Parsers disagree about where the host ends if there is a space or a backslash.
    plain = url.isprintable() and not {" ", "\\"} & set(url)
    known = parts.scheme in ("http", "https")
    return (parts.scheme, parts.hostname, port) if parts.hostname and known and plain else None
