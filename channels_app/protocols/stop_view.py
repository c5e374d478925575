"""Stops a chat by the client's own id for it. A client's Stop only closes its connection."""

from django.http import HttpResponse
from rest_framework.request import Request

from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import needs
from agentserve.web.routes import reply
from channels_app.protocols.views import ProtocolView
from sessions.actions.stop import stop
from sessions.api.schemas import Stopped
from sessions.ownership import find_session


class StopChatView(ProtocolView):
    protocol = ""

    @needs("chat")
    @open_to_end_users
    def post(self, request: Request, slug: str, chatId: str) -> HttpResponse:
        latest = self.chat(self.protocol, chatId).latest()
        session = latest and find_session(slug, latest.session_id, self.caller)
        return reply(Stopped(stopped=bool(session and stop(self.caller, session))))
