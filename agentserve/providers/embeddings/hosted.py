"""Asks a provider for embeddings, in the format of OpenAI's `/embeddings`."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import count
from ssl import SSLContext

import httpx
import numpy as np
from numpy.typing import NDArray

from agentserve.providers import registry
from agentserve.providers.endpoint import Endpoint
from agentserve.providers.failures import ProviderFailure, from_response
from agentserve.providers.streaming.http_client import CONNECT_SECONDS, DIRECT
from agentserve.providers.types import ModelError
from agentserve.sdk.agent import Model

_ATTEMPTS = 3
_LONGEST_PAUSE = 20
_TIMEOUT = httpx.Timeout(120, connect=CONNECT_SECONDS)


async def embed(model: Model, env: Mapping[str, str], texts: Sequence[str]) -> NDArray[np.float32]:
    endpoint = await registry.locate(model, env, lambda _: None)
    trust = await asyncio.to_thread(_certificates)
    async with httpx.AsyncClient(timeout=_TIMEOUT, mounts=DIRECT, verify=trust) as http:
        attempts = count(1)
        while True:
            try:
                return await _ask(http, endpoint, texts)
            except ProviderFailure as failure:
                if (attempt := next(attempts)) == _ATTEMPTS or not failure.retryable:
                    said = f"{model.id}: {endpoint.explain(failure)}"
                    raise ModelError(failure.code, said) from None
                await asyncio.sleep(min(failure.wait or attempt / 2, _LONGEST_PAUSE))


@cache
def _certificates() -> SSLContext:
    return httpx.create_ssl_context()


async def _ask(
    http: httpx.AsyncClient, endpoint: Endpoint, texts: Sequence[str]
) -> NDArray[np.float32]:
    model, exchange = endpoint.model, registry.exchange_for(endpoint.model)
    assert exchange
    url = endpoint.url.copy_with(path=endpoint.url.path.removesuffix(exchange.path) + "/embeddings")
    body = {**model.params, "model": model.name, "input": texts, "encoding_format": "float"}
    try:
        response = await http.post(url, headers=endpoint.headers, json=body)
    except httpx.HTTPError as error:
        problem = f"The connection to {url.host} failed: {str(error) or type(error).__name__}"
        raise ProviderFailure("model_unavailable", problem, retryable=True) from None
    if response.is_error:
        raise from_response(response.status_code, response.headers, response.text)
    try:
        rows = sorted(response.json()["data"], key=lambda row: row.get("index", 0))
        vectors = np.array([row["embedding"] for row in rows], dtype=np.float32)
    except (ValueError, LookupError, TypeError, AttributeError):
        vectors = np.empty(0, dtype=np.float32)
    whole = vectors.ndim == 2 and len(vectors) == len(texts) and vectors.size
    if not (whole and np.isfinite(vectors).all()):
        problem = "The answer is not one embedding for each text. Check the model's base URL."
        raise ProviderFailure("model_error", problem)
    return vectors
