"""What the OpenAI routes share: the agent that `model` names, who is asking, and errors' shape."""

from functools import cached_property
from typing import Any

from rest_framework.request import Request

from agentserve.access.end_users.admission import acting_for
from agentserve.web.errors import Refusal
from agentserve.web.json import Shape, parse_json, read_fields
from channels_app.protocols.chats import Chat, Resent
from channels_app.protocols.openai import bodies, open_webui
from channels_app.protocols.openai.errors import reworded
from channels_app.protocols.views import ProtocolView
from sessions.api.output_schema import admitted_schema

_USER = "HTTP_X_AGENT_USER"
_WEBUI_USER = "HTTP_X_OPENWEBUI_USER_ID"


class OpenAiView(ProtocolView):
    """At the server's root it has no slug, and takes the one that the request names."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        if "slug" not in self.kwargs:
            try:
                self.kwargs["slug"] = self.named_agent()
            except Refusal:
                # A stranger is told only that they need a credential.
                request.META.pop(_USER, None)
                self.perform_authentication(request)
                raise
        super().initial(request, *args, **kwargs)
        named = request.META.get(_WEBUI_USER)
        if named and self.caller.can("users"):
            request.META[_USER] = named
            request.auth = acting_for(self.caller, self.mount.slug, named)

    def handle_exception(self, exc: Exception) -> Any:
        return reworded(super().handle_exception(exc))

    def named_agent(self) -> str:
        if not (isinstance(model := self.json.get("model"), str) and model.isprintable() and model):
            raise bodies.refusal("model", "It must be an agent's slug. GET /v1/models lists them")
        return model[:200]

    @cached_property
    def json(self) -> dict[str, Any]:
        if not isinstance(value := parse_json(self.request.body or b"{}"), dict):
            raise Refusal("invalid_request", "The body must be a JSON object.")
        return value

    def body(self, shape: type[Shape]) -> Shape:
        bodies.refuse_unsupported(self.json)
        if not open_webui.is_sender(self.request, self.json.get("tools")):
            bodies.refuse_tools(self.json)
        return read_fields(shape, self.json)

    @property
    def resent(self) -> Resent:
        """OpenAI's clients retry with no idempotency key, but they count their attempts."""
        is_retry = self.request.META.get("HTTP_X_STAINLESS_RETRY_COUNT", "0") != "0"
        return "retry" if is_retry else "unknown"

    def chat_for(
        self, protocol: str, body: bodies.Request, wanted: bodies.Format | None, field: str
    ) -> Chat:
        meta, project = self.request.META, self.mount.working()
        chat_id = meta.get("HTTP_X_CHAT_ID") or meta.get("HTTP_X_OPENWEBUI_CHAT_ID")
        schema = wanted.wanted(field) if wanted else None
        if wanted and wanted.type == "json_object" and project.output:
            schema = None  # Its own output is such an object.
        return self.chat(
            protocol,
            chat_id or str((body.metadata or {}).get("chat_id") or ""),
            meta.get(_WEBUI_USER) or body.user or body.safety_identifier or "",
            output_schema=admitted_schema(self.caller, project, schema, field),
            without_tools="none" in (body.tool_choice, body.function_call),
        )
