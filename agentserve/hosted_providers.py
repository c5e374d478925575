"""The hosted model providers, and the names of their settings."""

from typing import NamedTuple
from urllib.parse import urlsplit


class HostedProvider(NamedTuple):
    title: str
    prefixes: tuple[str, ...]
    key_name: str
    url_name: str
    default_url: str
    default_model: str


# An agent that names no model gets the default of the first one that has a key.
HOSTED = (
    HostedProvider(
        title="OpenAI and compatible servers",
        prefixes=("openai", "chat"),
        key_name="OPENAI_API_KEY",
        url_name="OPENAI_BASE_URL",
        default_url="https://api.openai.com/v1",
        default_model="openai:gpt-6.2-sol",
    ),
    HostedProvider(
        title="Anthropic",
        prefixes=("anthropic",),
        key_name="ANTHROPIC_API_KEY",
        url_name="ANTHROPIC_BASE_URL",
        default_url="https://api.anthropic.com",
        default_model="anthropic:claude-sonnet-5-5",
    ),
)
BY_PREFIX = {prefix: provider for provider in HOSTED for prefix in provider.prefixes}
BY_KEY_NAME = {provider.key_name: provider for provider in HOSTED}
BY_URL_NAME = {provider.url_name: provider for provider in HOSTED}
DEFAULT_MODEL_NAME = "AGENTSERVE_MODEL"
# These are stored like secrets, but may be shown unless they hold a password.
PLAIN_SETTINGS = (*BY_URL_NAME, DEFAULT_MODEL_NAME)
MODEL_SETTINGS = (*BY_KEY_NAME, *PLAIN_SETTINGS)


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
