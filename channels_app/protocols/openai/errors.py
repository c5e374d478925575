"""Refusals and failed turns in the shape that OpenAI's clients raise."""

import json
from typing import Any

from django.http import HttpResponse, JsonResponse

from agentserve.sdk.events import TurnFailed
from agentserve.web.errors import Refusal

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_TURN_STATUS = {
    "context_overflow": 400,
    "refused": 400,
    "interrupted": 409,
    "budget_exhausted": 429,
    "cost_limit": 429,
}


def error_of(cause: Refusal | TurnFailed) -> dict[str, Any]:
    message = str(cause) if isinstance(cause, Refusal) else cause.message
    return _error(_status(cause), cause.code, message)


def error_response(cause: Refusal | TurnFailed) -> HttpResponse:
    if isinstance(cause, Refusal):
        return reworded(cause.response())
    # The client would send the message again by itself, and the turn may have written.
    headers = {"x-should-retry": "false"}
    return JsonResponse({"error": error_of(cause)}, status=_status(cause), headers=headers)


def reworded(response: HttpResponse) -> HttpResponse:
    """Put the server's own envelope in OpenAI's shape, and keep its status and headers."""
    own = json.loads(response.content)["error"]
    problems = own.get("details", {}).get("problems") or [{}]
    error = _error(response.status_code, own["code"], own["message"], problems[0].get("field"))
    response.content = json.dumps({"error": error}).encode()
    if response.status_code == 409 or own["code"] == "budget_exhausted":
        response["x-should-retry"] = "false"
    return response


def _status(cause: Refusal | TurnFailed) -> int:
    return cause.status if isinstance(cause, Refusal) else _TURN_STATUS.get(cause.code, 500)


def _error(status: int, code: str, message: str, param: str | None = None) -> dict[str, Any]:
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"message": message, "type": kind, "param": param, "code": code}
