"""Connects to Gemini, at Google's own API or on Vertex AI, through google-genai."""

from contextlib import AsyncExitStack

import httpx2
from google.genai import Client
from google.genai.types import HttpOptions, HttpRetryOptions
from pydantic_ai.models.google import GoogleModel, GoogleModelSettings
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.google_cloud import GoogleCloudProvider

from agentserve.providers.clouds.credentials import google_default
from agentserve.providers.endpoint import Endpoint
from agentserve.providers.library.exchange import Connection
from agentserve.providers.streaming.http_client import DIRECT, SILENCE_SECONDS


def connect(endpoint: Endpoint, stack: AsyncExitStack) -> Connection:
    account, on_vertex = endpoint.account, endpoint.model.provider == "vertex"
    # The library's own client would follow a redirect, with the key.
    http = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None), mounts=DIRECT)
    stack.push_async_callback(http.aclose)
    version = "v1beta1" if on_vertex else "v1beta"
    options = HttpOptions(
        base_url=str(endpoint.url).removesuffix(f"/{version}"),
        api_version=version,
        httpx_async_client=http,
        timeout=SILENCE_SECONDS * 1000,
        retry_options=HttpRetryOptions(attempts=1),
    )
    client = Client(
        vertexai=on_vertex,
        # Given no key, the library would take one from the environment, whatever its host.
        api_key=None if account.signed_in else account.key or "none",
        credentials=google_default()[0] if account.signed_in else None,
        project=account.project or None,
        location=account.region if account.project else None,
        http_options=options,
    )
    provider = GoogleCloudProvider(client=client) if on_vertex else GoogleProvider(client=client)
    model = GoogleModel(endpoint.model.name, provider=provider)
    return Connection(model, GoogleModelSettings.__optional_keys__, {})
