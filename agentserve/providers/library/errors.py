"""Classifies pydantic-ai's errors by the same rules as those of the other formats."""

from typing import Any

from pydantic_ai import exceptions as ai

from agentserve.providers.failures import ProviderFailure, from_error, from_response


def failure_of(error: Exception) -> ProviderFailure:
    status = getattr(error, "status_code", None) or getattr(error.__cause__, "code", None)
    if isinstance(status, int) and status < 400:
        return from_response(status, {}, "")
    if isinstance(error, ai.ModelHTTPError):
        failure = from_error(error_fields(error.body), error.status_code)
        failure.wait = error.retry_after
        if isinstance(error, ai.ModelQuotaExceededError):
            return ProviderFailure("model_quota", str(failure))
        return failure
    if isinstance(error, ai.ModelAuthenticationError):
        return ProviderFailure("model_auth", error.message)
    if isinstance(error, ai.ModelAPIError | ai.ModelEmptyResponseError):
        return ProviderFailure("model_unavailable", error.message, retryable=True)
    return ProviderFailure("model_error", str(error) or type(error).__name__)


def error_fields(body: Any) -> Any:
    if not isinstance(body, dict):
        return body
    if isinstance(aws := body.get("Error"), dict):
        return {"type": aws.get("Code"), "message": aws.get("Message") or aws.get("Code")}
    return body.get("error") or body
