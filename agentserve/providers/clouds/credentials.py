"""Gets a cloud's credentials from its vendor's library. Everything here blocks."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from agentserve.hosted_providers import AWS_KEY_NAMES
from agentserve.providers.types import ModelError
from agentserve.sdk.environment import Environment

_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_AZURE_SCOPE = "https://ai.azure.com/.default"
_refreshing_google = threading.Lock()


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        fix = f"run `pip install '.[{extra}]'` in a clone of agentserve"
        raise ModelError("model_error", f"This model needs the `{extra}` extra: {fix}.") from None


def azure_headers() -> dict[str, str]:
    with needing_extra("azure"):
        from azure.core.exceptions import AzureError

        try:
            return {"authorization": f"Bearer {_azure_tokens()()}"}
        except (AzureError, ValueError) as error:
            raise no_credentials("Azure", "AZURE_OPENAI_API_KEY", error) from None


@cache
def _azure_tokens() -> Callable[[], str]:
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    return get_bearer_token_provider(DefaultAzureCredential(), _AZURE_SCOPE)


def google_headers(url: str) -> tuple[dict[str, str], str]:
    """Return the headers that sign a request in, and the project that the credentials name."""
    with needing_extra("google"):
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

    headers: dict[str, str] = {}
    try:
        with _refreshing_google:
            credentials, project = google_default()
            credentials.before_request(Request(), "POST", url, headers)
    except GoogleAuthError as error:
        raise no_credentials("Google Cloud", "VERTEX_API_KEY", error) from None
    return headers, project or ""


@cache
def google_default() -> tuple[Any, str | None]:
    import google.auth

    return google.auth.default(scopes=[_GOOGLE_SCOPE])


def aws_keys(env: Environment) -> tuple[str, ...]:
    """Return an access key whose parts were given in one place. With none, boto3 looks for one."""
    for source in env.sources:
        keys = tuple(source.get(name, "").strip() for name in AWS_KEY_NAMES)
        if all(keys[:2]):
            return keys
    return ()


def no_credentials(cloud: str, key_name: str, error: BaseException) -> ModelError:
    cause = " ".join(str(error).split())[:500].rstrip(".")
    fix = f"Sign the server in to {cloud}, or set {key_name}"
    return ModelError("model_auth", f"No credentials for {cloud} could be had: {cause}. {fix}.")
