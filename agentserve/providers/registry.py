"""Where a model is served, in which wire format and with which key."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import httpx

from agentserve.hosted_providers import BY_PREFIX, origin
from agentserve.providers import keys
from agentserve.providers.failures import ProviderFailure
from agentserve.providers.wire.anthropic import AnthropicExchange
from agentserve.providers.wire.chat_completions import ChatExchange
from agentserve.providers.wire.exchange import Exchange
from agentserve.providers.wire.responses import ResponsesExchange
from agentserve.sdk.agent import Model

_WIRES: dict[str, type[Exchange]] = {
    "openai": ResponsesExchange,
    "chat": ChatExchange,
    "anthropic": AnthropicExchange,
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    model: Model
    exchange: type[Exchange]
    url: httpx.URL
    key: str = field(repr=False)
    key_advice: str = ""

    def explain(self, failure: ProviderFailure) -> str:
        """Return a failure's message, short and without the key, which servers like to quote."""
        message = str(failure)
        for secret in (self.key, self.url.password):
            if len(secret) > 3:  # Anything shorter is a stand-in, and part of ordinary words.
                message = message.replace(secret, "[key]")
        message = message[:1000]
        if failure.code == "model_auth" and self.key_advice:
            message = f"{message.rstrip('.')}. {self.key_advice}"
        return message


async def locate(model: Model, env: Mapping[str, str], notify: Callable[[str], object]) -> Endpoint:
    """Find the model's server. A local model is started first, and `notify` hears its progress."""
    if model.provider == "local":
        from agentserve.providers import local

        base_url, own_key = await local.endpoint(model, notify)
        model = model.model_copy(update={"params": local.DEFAULT_PARAMS | model.params})
        return Endpoint(model, ChatExchange, _url(base_url, ChatExchange.path), own_key)

    exchange = _WIRES[model.provider]
    try:
        url = _url(keys.base_url(model, env), exchange.path)
    except (httpx.InvalidURL, ValueError):
        variable = BY_PREFIX[model.provider].url_name
        source = f"The base_url of {model.id}" if model.base_url else variable
        raise ProviderFailure(
            "model_error", f"{source} must be an http:// or https:// URL."
        ) from None
    key = keys.key_for(model, env)
    return Endpoint(model, exchange, url, key.value, key.advice)


@lru_cache(maxsize=256)
def _url(base_url: str, path: str) -> httpx.URL:
    url = httpx.URL(base_url)
    # httpx escapes a character that no host can have, where it might refuse it.
    if origin(base_url) is None or not url.host or "%" in url.host:
        raise ValueError
    prefix = url.path.rstrip("/")
    if path.startswith("/v1/"):  # Anthropic's base URL is written both with and without it.
        prefix = prefix.removesuffix("/v1")
    return url.copy_with(path=prefix + path)
