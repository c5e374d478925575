"""Every failure as the protocol's envelope: `{ok: false, error: {code, message, details?}}`."""

import errno
import logging
from typing import Any

from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.deprecation import MiddlewareMixin
from rest_framework.exceptions import MethodNotAllowed

logger = logging.getLogger("agentserve.web")

STATUS = {
    "invalid_request": 400,
    "invalid_continuation_token": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "not_found": 404,
    "unknown_tool": 404,
    "method_not_allowed": 405,
    "stale_token": 409,
    "session_busy": 409,
    "task_session": 409,
    "already_resolved": 409,
    "idempotency_conflict": 409,
    "workspace_unavailable": 409,
    "conflict": 409,
    "too_large": 413,
    "queue_full": 429,
    "rate_limited": 429,
    "budget_exhausted": 429,
    "internal_error": 500,
    "agent_invalid": 503,
    "agent_stopped": 503,
    "unavailable": 503,
}
DATABASE_DOWN = (OperationalError, InterfaceError)


class Refusal(Exception):
    """A request that will not be carried out. The message names the cause and the fix."""

    def __init__(self, code: str, message: str, *, retry_after: int = 2, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.status = STATUS[code]
        self.retry_after = retry_after
        self.details = details

    def envelope(self) -> dict[str, Any]:
        error: dict[str, Any] = {"code": self.code, "message": str(self)}
        return {"ok": False, "error": error | ({"details": self.details} if self.details else {})}

    def response(self) -> JsonResponse:
        response = JsonResponse(self.envelope(), status=self.status)
        if self.status in (429, 503):
            response["Retry-After"] = str(self.retry_after)
        if self.status == 401:
            response["WWW-Authenticate"] = "Bearer"
        # Otherwise Django logs each 503 as an error of the program.
        response._has_been_logged = self.status == 503  # type: ignore[attr-defined]
        return response


def as_refusal(error: BaseException) -> Refusal:
    """Say what an exception means to a caller. Only the log sees a traceback."""
    if isinstance(error, Refusal):
        return error
    if is_outage(error):
        logger.warning("Storage is unavailable: %s", error)
        return Refusal(
            "unavailable", "The server's database is down or its disk is full. Try again shortly."
        )
    if isinstance(error, RequestDataTooBig):
        return Refusal("too_large", "The body is past AGENTSERVE_MAX_BODY_BYTES. Send less.")
    if isinstance(error, SuspiciousOperation):
        return Refusal("invalid_request", str(error))
    logger.error("A request failed", exc_info=error)
    return Refusal("internal_error", "The server failed. Its log has the cause.")


def is_outage(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return isinstance(error, DATABASE_DOWN)


def handle_api_exception(error: Exception, context: dict[str, Any]) -> HttpResponse:
    if isinstance(error, MethodNotAllowed):
        allowed = " or ".join(m for m in context["view"].allowed_methods if m != "OPTIONS")
        error = Refusal("method_not_allowed", f"This route takes {allowed}.")
    return as_refusal(error).response()


class RefusalMiddleware(MiddlewareMixin):
    """Gives pages and plain views the same answer to a refusal or an outage as the API."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, Refusal) or is_outage(error):
            return as_refusal(error).response()
        return None


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return Refusal("invalid_request", str(exception)).response()


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = f"There is nothing at {request.path}. GET /v1/agents lists the agents."
    return Refusal("not_found", message).response()


def server_error(request: HttpRequest) -> HttpResponse:
    return Refusal("internal_error", "The server failed. Its log has the cause.").response()
