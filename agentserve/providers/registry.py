"""Finds where a model is served, in which wire format and with which credentials."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache

import httpx

from agentserve.hosted_providers import BY_PREFIX, GOOGLE_PROJECT, origin
from agentserve.providers import keys
from agentserve.providers.clouds import credentials, regions
from agentserve.providers.endpoint import Account, Endpoint
from agentserve.providers.types import ModelError
from agentserve.providers.wire.anthropic import AnthropicExchange
from agentserve.providers.wire.chat_completions import ChatExchange
from agentserve.providers.wire.exchange import StreamedExchange
from agentserve.providers.wire.responses import ResponsesExchange
from agentserve.providers.wire.vertex_claude import VertexClaudeExchange
from agentserve.sdk.agent import Model

_WIRES = {each.wire: each for each in (ResponsesExchange, ChatExchange, AnthropicExchange)}


def exchange_for(model: Model) -> type[StreamedExchange] | None:
    """Return the model's own wire format, or None if a library speaks for it."""
    exchange = _WIRES.get(model.wire)
    return VertexClaudeExchange if exchange and model.provider == "vertex" else exchange


async def locate(model: Model, env: Mapping[str, str], notify: Callable[[str], object]) -> Endpoint:
    """Find the model's server. A local model is started first, and `notify` hears its progress."""
    if model.provider == "local":
        from agentserve.providers import local

        base_url, own_key = await local.endpoint(model, notify)
        model = model.model_copy(update={"params": local.DEFAULT_PARAMS | model.params})
        url = joined(base_url, ChatExchange.path)
        return Endpoint(model, url, ChatExchange.headers(own_key), (own_key,))

    provider, base_url = BY_PREFIX[model.provider], keys.base_url(model, env)
    exchange = exchange_for(model)
    try:
        url = joined(base_url, exchange.path if exchange else "")
    except (httpx.InvalidURL, ValueError):
        source = f"The base_url of {model.id}" if model.base_url else provider.url_name
        raise ModelError("model_error", f"{source} must be an http:// or https:// URL.") from None
    key = keys.key_for(model, env)
    own_headers, secrets = keys.headers_for(model, env)
    account, signed = await _sign_in(model, base_url, key, env)
    headers = (signed or (exchange.headers(key.value) if exchange else {})) | own_headers
    secrets += (key.value, *account.aws_keys[1:], signed.get("authorization", "")[len("Bearer ") :])
    if exchange is VertexClaudeExchange:
        url = joined(base_url, VertexClaudeExchange.path_to(model, _with_project(account)))
    if model.provider not in ("openai", "chat", "anthropic"):
        # Stored reasoning goes back only to its own `base_url`, and these hosts share a format.
        model = model.model_copy(update={"base_url": base_url})
    return Endpoint(model, url, headers, secrets, key.advice, account)


async def _sign_in(
    model: Model, url: str, key: keys.Key, variables: Mapping[str, str]
) -> tuple[Account, dict[str, str]]:
    """Return the account at a cloud, and the headers that carry its credentials."""
    account = Account(key.value, key.from_cloud)
    if not BY_PREFIX[model.provider].cloud_hosts:
        return account, {}
    env = keys.model_settings(variables)
    if model.provider == "azure":
        if key.from_cloud:
            return account, await asyncio.to_thread(credentials.azure_headers)
        return account, {"api-key": key.value} if key.value else {}
    if model.provider == "bedrock":
        aws_keys = credentials.aws_keys(env) if key.from_cloud else ()
        return replace(account, region=regions.aws_region(url, env), aws_keys=aws_keys), {}
    account = replace(
        account, region=regions.google_location(url, env), project=regions.google_project(env)
    )
    if not key.from_cloud:
        return account, {}
    headers, project = await asyncio.to_thread(credentials.google_headers, url)
    return _with_project(replace(account, project=account.project or project)), headers


def _with_project(account: Account) -> Account:
    if not account.project:
        where = "Set it in .env, the environment or the admin"
        raise ModelError("model_error", f"vertex: needs {GOOGLE_PROJECT.name}. {where}.")
    return account


@lru_cache(maxsize=256)
def joined(base_url: str, path: str) -> httpx.URL:
    url = httpx.URL(base_url)
    # httpx escapes a character that no host can have, where it might refuse it.
    if origin(base_url) is None or not url.host or "%" in url.host:
        raise ValueError
    prefix = url.path.rstrip("/")
    if path.startswith("/v1/"):  # Anthropic's base URL is written both with and without it.
        prefix = prefix.removesuffix("/v1")
    return url.copy_with(path=prefix + path)
