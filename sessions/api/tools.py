"""The route that calls a tool with no model."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from django.http import HttpResponse
from rest_framework.request import Request

from agentserve import File, SessionInfo
from agentserve.access.permissions import needs
from agentserve.deployments import generation_header
from agentserve.deployments.api import AgentView
from agentserve.host.parent.calling.large_answers import JsonText, joined
from agentserve.sdk.principals import user_of
from agentserve.web.errors import Refusal
from agentserve.web.json import read_body
from agentserve.web.pooled_handler import Later
from agentserve.web.routes import reply, route
from sessions.actions.send import parse_token, refuse_task
from sessions.api import schemas
from sessions.eval_header import HEADER, check_same_eval, eval_of
from sessions.models import Session
from sessions.ownership import find_session
from sessions.turns.calls.direct_calls import DirectCall
from sessions.turns.runner import runner
from sessions.turns.services import session_info


def _with_data(files: Sequence[File]) -> list[dict[str, object]]:
    return [{**file.as_json(), "size": file.size} for file in files]


class ToolView(AgentView):
    @needs("tools")
    @route(
        "callTool",
        schemas.ToolAnswer,
        schemas.ToolRequest,
        headers=[HEADER, generation_header.HEADER],
    )
    def post(self, request: Request, slug: str, name: str) -> HttpResponse:
        """Run a tool. With a session it sees that workspace and is logged there."""
        body = read_body(schemas.ToolRequest, request.body)
        project, session = self.mount.working(), self._session(body)
        if isinstance(session, Session):
            check_same_eval(request, session)
            info = session_info(session, self.caller.principal)
            state = json.loads(session.channel_state or "{}")
        else:
            mode = eval_of(request)
            info, state = replace(session, eval=cast(Any, mode or None), dry_run=mode == "dry"), {}

        async def answer() -> HttpResponse:
            # The agent's own tools wait for no MCP server.
            full = (
                project if name in project.tools else await runner.services.add_mcp_tools(project)
            )
            call = await DirectCall.checked(runner, full, name, body.input, info)
            call.state, call.takes_json_text = state, True
            if call.tool.effect == "write" and "HTTP_IDEMPOTENCY_KEY" in request.META:
                message = "Idempotency-Key: A direct call runs each time it is sent. Leave it out."
                raise Refusal("invalid_request", message)
            # A caller that hangs up must not cut a write short.
            done = await asyncio.shield(call.run(self.caller))
            fields = done.model_dump(by_alias=False, exclude={"output"})
            if call.files:
                fields["files"] = await asyncio.to_thread(_with_data, call.files)
            told = schemas.ToolAnswer(**fields, result=done.output, scratch_workspace=call.scratch)
            if not isinstance(done.output, JsonText):
                return reply(told)
            rest = told.model_dump_json(exclude={"result"}).encode()
            whole = await joined([rest[:-1], b',"result":', done.output.data, b"}"])
            return HttpResponse(whole, content_type="application/json")

        return Later(answer)

    def _session(self, body: schemas.ToolRequest) -> Session | SessionInfo:
        slug, session_id, principal = self.mount.slug, body.session_id, self.caller.principal
        outside = SessionInfo(principal=principal, sender=principal, user=user_of(principal))
        if body.continuation_token is not None:
            if session_id is not None:
                raise Refusal("invalid_request", "Send sessionId or continuationToken, not both.")
            channel, key = parse_token(body.continuation_token)
            having_key = Session.objects.filter(agent=slug, channel=channel, key=key)
            same_kind = having_key.filter(eval=eval_of(self.request))
            keyed = same_kind.first() or having_key.order_by("eval").first()
            if keyed is None:
                return replace(outside, channel=channel, key=key)
            session_id = keyed.id
        if session_id is None:
            return outside
        session = find_session(slug, session_id, self.caller, "continue_any")
        refuse_task(session, "takes no direct calls")
        return session
