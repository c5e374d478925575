"""`POST /v1/ag-ui`."""

from dataclasses import replace
from functools import reduce
from operator import or_

from django.db.models import Min, Q
from django.http import HttpResponse
from rest_framework.request import Request

from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.end_users.visibility import refusal_for
from agentserve.access.permissions import needs
from agentserve.web.errors import Refusal
from agentserve.web.json import read_body
from agentserve.web.origin import origin_of
from channels_app.protocols.ag_ui.bodies import RunInput
from channels_app.protocols.ag_ui.client_tools import admitted_tools
from channels_app.protocols.ag_ui.resumes import give_results, resolve_interrupts
from channels_app.protocols.ag_ui.run_events import RunEvents
from channels_app.protocols.past_turns import late_turns
from channels_app.protocols.reply_parts import HeldParts
from channels_app.protocols.turn_stream import Reading
from channels_app.protocols.views import ProtocolView
from sessions.actions.send import Sent
from sessions.models import Event
from sessions.ownership import find_session

PROTOCOL = "ag-ui"

_MOST_CALLS_SOUGHT = 50


class RunView(ProtocolView):
    @needs("chat")
    @open_to_end_users
    def post(self, request: Request, slug: str) -> HttpResponse:
        body = read_body(RunInput, request.body)
        is_new, held = body.has_new_message, body.held()
        tools = admitted_tools(self.caller, self.mount.working(), body.tools or ())
        said = body.said() if is_new else ()
        chat = self.chat(PROTOCOL, body.thread_id, client_tools=tools)
        run = RunEvents(body.thread_id, body.run_id, held, origin_of(request))
        sent = chat.latest() if body.resume or held.results or not is_new else None
        try:
            self._go_on(sent, body)
        except Refusal as refusal:
            return run.without_a_turn(refusal_for(self.caller, refusal))
        if is_new:
            sent = chat.send(said)
        if sent is None:
            return run.without_a_turn(None)
        start = min(sent.start_index, _first_unsettled(sent, held))
        late = () if is_new else late_turns(sent)
        reading = Reading(replace(sent, start_index=start), with_earlier_turns=True, late=late)
        return self.answer(reading, run)

    def _go_on(self, latest: Sent | None, body: RunInput) -> None:
        if latest:
            session = find_session(self.mount.slug, latest.session_id, self.caller)
            resolve_interrupts(self.caller, session, body.resume or ())
            give_results(self.caller, session, body.messages)
        elif body.resume or (body.messages and not body.has_new_message):
            raise Refusal("not_found", "This thread has no turn to go on with. Send a message.")


def _first_unsettled(sent: Sent, held: HeldParts) -> int:
    """Return where the oldest turn begins in which the client has a call with no result."""
    calls = held.unsettled[-_MOST_CALLS_SOUGHT:]
    sought = [Q(data__contains=f'"callId":"{each[:100]}"') for each in calls]
    if not sought or sent.created:
        return sent.start_index
    events = Event.objects.filter(session=sent.session_id)
    about = events.filter(reduce(or_, sought), type__in=("action.started", "approval.requested"))
    # A subagent's call never gets a result here. The task that it belongs to does.
    turns = about.exclude(data__contains='"childSessionId":"').values("turn_uid")
    first = events.filter(turn_uid__in=turns).aggregate(index=Min("index"))["index"]
    return sent.start_index if first is None else int(first)
