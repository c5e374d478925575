"""The base of every protocol's views. They admit and send as any view does, and then hand over."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from django.http import HttpResponse
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from agentserve.access.authentication import admit
from agentserve.access.callers import Caller
from agentserve.deployments.api import AgentView
from agentserve.web.errors import Refusal
from agentserve.web.pooled_handler import Handover, make_request
from channels_app.protocols.chats import Chat
from channels_app.protocols.turn_stream import Reading, Translator, TurnStream
from sessions.api.messages import traceparent_of
from sessions.eval_header import HEADER, eval_of
from sessions.log.idempotency import IdempotencyKey
from sessions.message import MessageOptions


class ClientBody(BaseModel):
    """Another project's JSON. Its clients add fields over time, so unknown ones pass."""

    model_config = ConfigDict(extra="ignore", defer_build=True)


class CamelBody(ClientBody):
    model_config = ConfigDict(alias_generator=to_camel)


class ProtocolView(AgentView):
    def chat(self, protocol: str, chat_id: str = "", user: str = "", **options: Any) -> Chat:
        """`options` are further fields of `MessageOptions`."""
        if eval_of(self.request):
            raise Refusal("invalid_request", f"{HEADER}: An eval must use the session routes.")
        key = None
        if given := self.request.META.get("HTTP_IDEMPOTENCY_KEY"):
            scope = (self.mount.slug, self.caller.principal, protocol, user, chat_id)
            content = hashlib.sha256(self.request.body).hexdigest()
            key = IdempotencyKey.of(given, *scope, content=content)
        usual = MessageOptions(
            idempotency_key=key,
            generation=self.mount.pinned,
            traceparent=traceparent_of(self.request, self.caller),
        )
        project = self.mount.working()
        return Chat(self.caller, project, protocol, chat_id, user, replace(usual, **options))

    def answer(self, reading: Reading, translator: Translator) -> HttpResponse:
        """Answer with a turn, holding no thread while it runs."""
        slug, scope = self.mount.slug, self.request._request.scope  # type: ignore[attr-defined]
        # An open stream keeps these, and so must not keep the request with its body.
        acting = {n: v for n, v in self.request.META.items() if n == "HTTP_X_AGENT_USER"}
        return Handover(
            TurnStream(slug, self.caller, _readmission(scope, slug, acting), reading, translator)
        )


def _readmission(scope: dict[str, Any], slug: str, meta: Mapping[str, str]) -> Callable[[], Caller]:
    def readmit() -> Caller:
        request = make_request(scope)
        request.META |= meta
        return admit(request, slug, end_users=True)

    return readmit
