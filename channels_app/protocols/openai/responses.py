"""`/v1/responses`: create, retrieve, resume and cancel."""

import json
from typing import Any, Literal

from django.http import HttpResponse
from rest_framework.request import Request

from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import needs
from agentserve.sdk.events import ApprovalRequested
from agentserve.web.errors import Refusal
from agentserve.web.json import read_query
from agentserve.web.origin import origin_of
from channels_app.protocols import past_turns
from channels_app.protocols.client_messages import ClientMessage
from channels_app.protocols.openai import bodies, open_webui
from channels_app.protocols.openai.base_view import OpenAiView
from channels_app.protocols.openai.response_events import APPROVAL_PREFIX, ResponseEvents
from channels_app.protocols.openai.response_ids import ResponseId, no_response
from channels_app.protocols.turn_events import open_requests
from channels_app.protocols.turn_stream import Reading
from sessions.actions.decide import decide
from sessions.actions.send import Sent
from sessions.actions.stop import stop
from sessions.models import Session
from sessions.ownership import find_session

_DECISION = "mcp_approval_response"
_FIXED: dict[str, Any] = {
    **dict.fromkeys(("error", "incomplete_details", "previous_response_id", "usage")),
    **{"object": "response", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []},
}


class _ResponsesView(OpenAiView):
    def named_agent(self) -> str:
        if given := self.kwargs.get("responseId"):
            return ResponseId.parse(given).agent
        return super().named_agent()

    def find(self, given: str) -> tuple[ResponseId, Session]:
        response = ResponseId.parse(given)
        if response.agent != self.mount.slug:
            raise no_response(given)
        session = find_session(response.agent, response.session_id, self.caller)
        if response.start > session.next_index:
            raise no_response(given)
        return response, session

    def respond(
        self,
        response: ResponseId,
        *,
        stream: bool = False,
        wait: bool = False,
        starting_after: int = -1,
        echoed: dict[str, Any] | None = None,
    ) -> HttpResponse:
        opening, project = response.opening(), self.mount.project
        asked = []
        if response.start > opening.index:
            asked = open_requests(self.caller, response.agent, response.session_id, response.start)
        own = {"id": str(response), "model": response.agent}
        translator = ResponseEvents(
            head=_FIXED | own | {"created_at": int(opening.at.timestamp())} | (echoed or {}),
            origin=origin_of(self.request),
            is_json="outputSchema" in json.loads(opening.data) or bool(project and project.output),
            shows_usage=not self.caller.is_end_user,
            inputs={a.call_id: a.input for a in asked if isinstance(a, ApprovalRequested)},
            starting_after=starting_after,
            raises=wait,
        )
        reading = Reading(response.sent, stream, wait or stream, waits_from=response.decided)
        return self.answer(reading, translator)


class NewResponseView(_ResponsesView):
    @needs("chat")
    @open_to_end_users
    def post(self, request: Request, slug: str) -> HttpResponse:
        body = self.body(bodies.ResponseRequest)
        if body.store is False:
            raise bodies.refusal("store", "Every turn is stored. Leave this out")
        previous, session = None, None
        if body.previous_response_id:
            previous, session = self.find(body.previous_response_id)
        if previous and session and all(item.type == _DECISION for item in body.items):
            response = self._go_on(previous, session, body.items)
        else:
            response = ResponseId.of(slug, self._send(body, previous))
        echoed = body.model_dump(include={"previous_response_id", "metadata", "background"})
        return self.respond(
            response, stream=bool(body.stream), wait=not body.background, echoed=echoed
        )

    def _send(self, body: bodies.ResponseRequest, previous: ResponseId | None) -> Sent:
        items = body.items
        if any(item.type == _DECISION for item in (items if previous else items[-1:])):
            why = f"Send each {_DECISION} with previous_response_id, and with no other input"
            raise bodies.refusal("input", why)
        messages = [ClientMessage("system", body.instructions or "")]
        messages += bodies.messages_of("input", items)
        wanted = body.text.format if body.text else None
        chat = self.chat_for("responses", body, wanted, "text.format")
        if open_webui.is_task(self.request, messages, stream=bool(body.stream)):
            return open_webui.for_task(chat).send_after(None, messages, "regenerate")
        if previous:
            return chat.send_after(previous.as_parent(), messages, self.resent)
        return chat.send(messages, self.resent)

    def _go_on(
        self, previous: ResponseId, session: Session, items: list[bodies.Item]
    ) -> ResponseId:
        """With no decision, it reads what has come of one that was made elsewhere."""
        by_call = {item.approval_request_id.removeprefix(APPROVAL_PREFIX): item for item in items}
        if any(item.approve is None or not call_id for call_id, item in by_call.items()):
            raise bodies.refusal("input", f"Each {_DECISION} needs approval_request_id and approve")
        previous.opening()
        for call_id, item in by_call.items():
            decision: Literal["approve", "deny"] = "approve" if item.approve else "deny"
            try:
                decide(self.caller, session, call_id, decision, item.reason)
            except Refusal as refusal:
                # A client's retry finds its own decision.
                if refusal.details.get("decision") != decision:
                    raise
        return previous.following(by_call.keys())


class ResponseView(_ResponsesView):
    @needs("chat")
    @open_to_end_users
    def get(self, request: Request, slug: str, responseId: str) -> HttpResponse:
        query = read_query(bodies.ResponseQuery, request.query_params)
        response, _ = self.find(responseId)
        return self.respond(response, stream=query.stream, starting_after=query.starting_after)


class CancelResponseView(_ResponsesView):
    @needs("chat")
    @open_to_end_users
    def post(self, request: Request, slug: str, responseId: str) -> HttpResponse:
        response, session = self.find(responseId)
        if not past_turns.has_ended(response.sent):
            stop(self.caller, session)
        return self.respond(response)
