"""Connects to Bedrock's Converse API through boto3."""

from contextlib import AsyncExitStack, closing
from typing import Any

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from pydantic_ai.models.bedrock import BedrockConverseModel, BedrockModelSettings
from pydantic_ai.providers.bedrock import BedrockProvider

from agentserve.hosted_providers import AWS_KEY_NAMES, BY_PREFIX
from agentserve.providers.clouds.credentials import no_credentials
from agentserve.providers.endpoint import Account, Endpoint
from agentserve.providers.failures import ProviderFailure, from_error
from agentserve.providers.library.errors import error_fields
from agentserve.providers.library.exchange import BLOCKING_STREAMS, Connection
from agentserve.providers.streaming.http_client import CONNECT_SECONDS, SILENCE_SECONDS

# The library leaves these out for a model that has no cache.
_CACHED = {"bedrock_cache_instructions": True, "bedrock_cache_messages": True}


def connect(endpoint: Endpoint, stack: AsyncExitStack) -> Connection:
    runtime = client("bedrock-runtime", str(endpoint.url), endpoint.account)
    stack.callback(runtime.close)
    provider = BedrockProvider(bedrock_client=runtime)
    model = BedrockConverseModel(endpoint.model.name, provider=provider)
    return Connection(model, BedrockModelSettings.__optional_keys__, _CACHED)


def client(service: str, url: str, account: Account) -> Any:
    """The signature is always named, or boto3 would pick up a key that is for another host."""
    config = Config(
        signature_version="v4" if account.signed_in else UNSIGNED,
        retries={"total_max_attempts": 1},
        connect_timeout=CONNECT_SECONDS,
        read_timeout=SILENCE_SECONDS,
        max_pool_connections=BLOCKING_STREAMS,
    )
    keys = {name.lower(): v for name, v in zip(AWS_KEY_NAMES, account.aws_keys, strict=False) if v}
    try:
        session = boto3.Session(region_name=account.region, **keys)
        if account.signed_in and session.get_credentials() is None:
            raise LookupError("boto3 found none")
        made = session.client(service, endpoint_url=url, config=config)
    except (BotoCoreError, ClientError, LookupError) as error:
        raise no_credentials("AWS", "AWS_BEARER_TOKEN_BEDROCK", error) from None

    def add_key(request: Any, **_: object) -> None:
        request.headers.setdefault("Authorization", f"Bearer {account.key}")

    if account.key:
        made.meta.events.register("before-send", add_key)
    return made


def model_names(endpoint: Endpoint) -> list[str]:
    """List what can be called on demand. Most new models can only through an inference profile."""
    url, account = str(endpoint.url), endpoint.account
    if BY_PREFIX["bedrock"].owns(url):
        url = url.replace("bedrock-runtime", "bedrock", 1)
    try:
        with closing(client("bedrock", url, account)) as control:
            models = control.list_foundation_models(
                byOutputModality="TEXT", byInferenceType="ON_DEMAND"
            )
            profiles = control.list_inference_profiles(maxResults=1000)
    except ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        raise from_error(error_fields(error.response), status) from None
    except BotoCoreError as error:
        raise ProviderFailure("model_unavailable", str(error)) from None
    return [
        *(each["modelId"] for each in models.get("modelSummaries", ())),
        *(each["inferenceProfileId"] for each in profiles.get("inferenceProfileSummaries", ())),
    ]
