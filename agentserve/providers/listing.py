"""Asks a provider which models it serves."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import Any

import httpx

from agentserve.providers import keys
from agentserve.providers.clouds.credentials import needing_extra
from agentserve.providers.endpoint import Endpoint
from agentserve.providers.failures import ProviderFailure, from_response
from agentserve.providers.registry import joined, locate
from agentserve.providers.streaming.http_client import CONNECT_SECONDS, DIRECT, SILENCE_SECONDS
from agentserve.providers.types import ModelError
from agentserve.sdk.agent import Model
from agentserve.text.sanitize import clean

_MOST_PAGES = 20
_PATHS = {
    "anthropic": ["/v1/models"],
    "gemini": ["/v1beta/models"],
    "vertex": ["/v1beta1/publishers/google/models", "/v1beta1/publishers/anthropic/models"],
}
_QUERIES = {"anthropic": {"limit": "1000"}, "gemini": {"pageSize": "1000"}}


async def list_models(prefix: str, env: Mapping[str, str]) -> list[str]:
    """Return the ids of the provider's models, with their prefix, or raise `ModelError`."""
    model = Model(f"{prefix}:MODEL")
    endpoint = await locate(model, env, lambda _: None)
    try:
        if model.wire == "converse":
            names = await asyncio.to_thread(_on_bedrock, endpoint)
        else:
            names = await _over_http(endpoint, keys.base_url(model, env))
    except ProviderFailure as failure:
        raise ModelError(failure.code, clean(endpoint.explain(failure))) from None
    return sorted({clean(f"{prefix}:{name}") for name in names})


def _on_bedrock(endpoint: Endpoint) -> list[str]:
    with needing_extra("bedrock"):
        from agentserve.providers.library import bedrock
    return bedrock.model_names(endpoint)


async def _over_http(endpoint: Endpoint, base_url: str) -> list[str]:
    prefix, headers = endpoint.model.provider, dict(endpoint.headers)
    if endpoint.model.wire == "gemini":
        base_url = base_url.rstrip("/").removesuffix("/v1beta1").removesuffix("/v1beta")
        if endpoint.account.key:
            headers["x-goog-api-key"] = endpoint.account.key
        elif endpoint.account.project:
            headers.setdefault("x-goog-user-project", endpoint.account.project)
    names: list[str] = []
    timeout = httpx.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS)
    try:
        async with httpx.AsyncClient(timeout=timeout, mounts=DIRECT) as http:
            for path in _PATHS.get(prefix, ["/models"]):
                url = joined(base_url, path).copy_merge_params(_QUERIES.get(prefix, {}))
                for _ in range(_MOST_PAGES):
                    response = await http.get(url, headers=headers)
                    if response.status_code >= 400:
                        raise from_response(response.status_code, response.headers, response.text)
                    names += _names(page := response.json())
                    if not page.get("nextPageToken"):
                        break
                    url = url.copy_set_param("pageToken", page["nextPageToken"])
    except httpx.HTTPError as error:
        problem = f"The connection to {endpoint.url.netloc.decode()} failed: {error}"
        raise ProviderFailure("model_unavailable", problem) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        problem = "The answer is not a list of models. Check the base URL."
        raise ProviderFailure("model_error", problem) from None
    return names


def _names(page: dict[str, Any]) -> Iterator[str]:
    for model in page.get("data") or ():
        yield model["id"]
    for model in page.get("models") or ():
        if "generateContent" in model.get("supportedGenerationMethods", ()):
            yield model["name"].removeprefix("models/")
    for model in page.get("publisherModels") or ():
        if (name := model["name"].rpartition("/")[2]).startswith(("gemini", "claude")):
            yield name
