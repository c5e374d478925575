"""Routes that read: the list of sessions, events, cost, and what the model was sent."""

import json
from typing import Any

from django.http import HttpResponse, JsonResponse
from drf_spectacular.types import OpenApiTypes
from rest_framework.request import Request

from agentserve.access.callers import Caller
from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.end_users.visibility import shown_fields
from agentserve.access.permissions import any_caller
from agentserve.catalog import catalog
from agentserve.deployments.api import AgentView
from agentserve.providers.types import AssistantMessage, Message, UserMessage
from agentserve.web.errors import Refusal
from agentserve.web.json import read_query
from agentserve.web.origin import origin_of
from agentserve.web.routes import NDJSON, reply, route
from sessions.api import schemas
from sessions.api.event_lines import line_for
from sessions.history.costs import session_cost
from sessions.history.prompts import request_behind
from sessions.log.records import read_records
from sessions.models import Session
from sessions.ownership import find_session, may_use, visible_sessions
from sessions.search.matching import search
from sessions.session_list import on_channel, page_of


def summarise(session: Session, caller: Caller, origin: str) -> dict[str, Any]:
    url = catalog.playground_url(session.agent, session.id, origin)
    may_continue = not session.task and may_use(caller, session, "continue_any")
    plain = ("agent", "title", "channel", "owner", "status", "queued", "next_index", "task")
    return {
        **{name: getattr(session, name) for name in plain},
        "session_id": session.id,
        "waiting_for": session.waiting_for or None,
        "continuation_token": session.continuation_token if may_continue else None,
        "parent_session_id": session.parent_id,
        "subagent": session.subagent or None,
        "dry_run": session.dry_run,
        "as_of": session.as_of,
        "created_at": session.created_at,
        "updated_at": session.updated_at,
        "playground_url": url,
        "trace_url": url + "&view=trace",
    }


class SessionListView(AgentView):
    @any_caller
    @open_to_end_users
    @route("listSessions", schemas.SessionPage, query=schemas.SessionFilter)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """List the caller's sessions, newest first. Pass `next` as `cursor` for more."""
        wanted = read_query(schemas.SessionFilter, request.GET)
        exact = wanted.model_dump(include={"status", "waiting_for"}, exclude_none=True)
        sessions = visible_sessions(slug, self.caller).filter(**exact)
        if wanted.parent_session_id:
            sessions = sessions.filter(parent_id=wanted.parent_session_id)
        else:
            sessions = on_channel(sessions, wanted.channel)
        sessions, indexing = search(sessions, wanted.q, as_end_user=self.caller.is_end_user)
        page, older = page_of(sessions, wanted.cursor, wanted.limit)
        origin = origin_of(request)
        return reply(
            schemas.SessionPage(
                sessions=[
                    schemas.SessionSummary(**summarise(s, self.caller, origin)) for s in page
                ],
                next=older,
                indexing=indexing,
            )
        )


class EventsView(AgentView):
    @any_caller
    @open_to_end_users
    @route("listEvents", OpenApiTypes.STR, query=schemas.EventsQuery, media_type=NDJSON)
    def get(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """Read the events so far: one JSON object a line, or one document with `format=json`."""
        session = find_session(slug, sessionId, self.caller, "view_any")
        wanted = read_query(schemas.EventsQuery, request.GET)
        records = read_records(session.id, wanted.start_index, private=False)
        lines = [line_for(self.caller, slug, record) for record in records]
        if wanted.format == "ndjson":
            return HttpResponse("\n".join([*lines, ""]), content_type=NDJSON)
        url = catalog.playground_url(slug, session.id, origin_of(request))
        head = {"ok": True, "sessionId": session.id, "playgroundUrl": url}
        head = shown_fields("EventList", head) if self.caller.is_end_user else head
        document = f'{json.dumps(head)[:-1]}, "events": [{",".join(lines)}]}}'
        return HttpResponse(document, content_type="application/json")


class StreamView(AgentView):
    """A consumer serves the stream itself. This describes it, and refuses other methods."""

    @any_caller
    @open_to_end_users
    @route("streamEvents", OpenApiTypes.STR, query=schemas.StreamQuery, media_type=NDJSON)
    def get(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """Follow the events live. `Accept: text/event-stream` gives SSE; `/ws` is a WebSocket."""
        raise Refusal("invalid_request", "Open a WebSocket here, or GET the session's /stream.")


class ModelRequestView(AgentView):
    @any_caller
    @route("getModelRequest", OpenApiTypes.OBJECT)
    def get(self, request: Request, slug: str, sessionId: str, index: int) -> HttpResponse:
        """Read what the model was sent for the `message.completed` or `turn.failed` at an index."""
        session = find_session(slug, sessionId, self.caller, "view_any")
        if index >= session.next_index:
            raise Refusal("not_found", f"The session's last event is {session.next_index - 1}.")
        sent = request_behind(session.id, index)
        return JsonResponse(
            {
                "ok": True,
                "instructions": sent.instructions,
                "tools": [
                    {"name": t.name, "description": t.description, "inputSchema": t.schema}
                    for t in sent.tools
                ],
                "outputSchema": sent.output_schema,
                "messages": [_describe(message) for message in sent.messages],
            }
        )


class CostView(AgentView):
    @any_caller
    @route("getCost", schemas.Cost)
    def get(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """Read tokens and estimated cost, with those of subagents. An unknown price is null."""
        session = find_session(slug, sessionId, self.caller, "view_any")
        total, turns = session_cost(session.id)
        shares = [
            schemas.TurnCost(turn_id=turn_id, usage=turn.usage, cost_usd=turn.cost_usd)
            for turn_id, turn in turns.items()
        ]
        return reply(
            schemas.Cost(
                session_id=session.id, usage=total.usage, cost_usd=total.cost_usd, turns=shares
            )
        )


def _describe(message: Message) -> dict[str, Any]:
    if isinstance(message, AssistantMessage):
        calls = [call.model_dump(mode="json") for call in message.calls]
        return {"role": "assistant", "text": message.text, "calls": calls}
    files = [
        {"id": file.id, "name": file.name, "mediaType": file.media_type, "size": file.size}
        for file in message.files
    ]
    content = {"text": message.text} | ({"files": files} if files else {})
    if isinstance(message, UserMessage):
        return {"role": "user", **content}
    return {
        "role": "tool",
        **content,
        "callId": message.call_id,
        "isError": message.is_error,
    }
