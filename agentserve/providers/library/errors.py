"""Classifies pydantic-ai's errors by the same rules as those of the other formats."""

from typing import Any

from pydantic_ai import exceptions as ai

from agentserve.providers.failures import ProviderFailure, from_error


def failure_of(error: Exception) -> ProviderFailure:
    if isinstance(error, ai.ModelHTTPError):
        if error.status_code < 400:
            message = (
                f"HTTP {error.status_code} is not an event stream. Check the model's base URL."
            )
            return ProviderFailure("model_error", message)
        failure = from_error(error_fields(error.body), error.status_code)
        failure.wait = error.retry_after
        if isinstance(error, ai.ModelQuotaExceededError):
            return ProviderFailure("model_quota", str(failure))
        return failure
    if isinstance(error, ai.ModelAPIError | ai.ModelEmptyResponseError):
        if "Credential" in type(error.__cause__).__name__ + type(error).__name__:
            return ProviderFailure("model_auth", error.message)
        return ProviderFailure("model_unavailable", error.message, retryable=True)
    return ProviderFailure("model_error", str(error) or type(error).__name__)


def error_fields(body: Any) -> Any:
    if not isinstance(body, dict):
        return body
    if isinstance(aws := body.get("Error"), dict):
        return {"type": aws.get("Code"), "message": aws.get("Message") or aws.get("Code")}
    return body.get("error") or body
