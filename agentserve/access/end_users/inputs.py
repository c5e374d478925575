"""What an end user may put in a request. A new field or header is refused until it is listed."""

from django.http import HttpRequest
from pydantic import BaseModel

from agentserve.access.callers import Caller
from agentserve.web.errors import Refusal

MESSAGE_FIELDS = {
    *("message", "attachments", "title", "continuationToken", "whenBusy"),
    "outputSchema",  # Only from a backend that acts for them: see `sessions.api.output_schema`.
    *("idempotencyKey", "waitSeconds", "sessionId", "turnId"),  # Of the MCP endpoint.
}
_OWN_PREFIX = "HTTP_X_AGENT_"
_OWN_HEADERS = {"HTTP_X_AGENT_USER", "HTTP_X_AGENT_ALIAS_TOKEN"}


def check_fields(caller: Caller, body: BaseModel) -> None:
    """A field that is sent with its default value chooses nothing, and passes."""
    if not caller.is_end_user:
        return
    given = body.model_dump(by_alias=True, exclude_defaults=True)
    if refused := sorted(given.keys() - MESSAGE_FIELDS):
        raise Refusal("forbidden", f"{', '.join(refused)}: An end user cannot set this.")


def check_headers(request: HttpRequest) -> None:
    for name in request.META:
        if name.startswith(_OWN_PREFIX) and name not in _OWN_HEADERS:
            header = name.removeprefix("HTTP_").replace("_", "-").title()[:100]
            raise Refusal("forbidden", f"{header}: An end user cannot set this.")
