"""`POST /v1/ai-sdk`, and the route by which a chat resumes its stream."""

from django.http import HttpResponse
from rest_framework.request import Request

from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import needs
from agentserve.web.errors import Refusal
from agentserve.web.json import read_body
from agentserve.web.origin import origin_of
from channels_app.protocols.ai_sdk.bodies import ChatRequest, UiMessage, Verdict, held_in
from channels_app.protocols.ai_sdk.chunks import MessageChunks, sent_for, was_delivered
from channels_app.protocols.chats import Chat, Resent
from channels_app.protocols.decisions import decide_once, request_of
from channels_app.protocols.past_turns import late_turns
from channels_app.protocols.reply_parts import HeldParts
from channels_app.protocols.turn_events import decidable_calls, open_requests
from channels_app.protocols.turn_stream import Reading
from channels_app.protocols.views import ProtocolView
from sessions.actions.send import Sent
from sessions.ownership import find_session

PROTOCOL = "ai-sdk"


class _MessageView(ProtocolView):
    def stream(self, reading: Reading, held: HeldParts) -> HttpResponse:
        # Both versions send the same request, so only the address can say which this is.
        resets_steps = self.request.GET.get("version") == "7"
        chunks = MessageChunks(reading, held, origin_of(self.request), resets_steps=resets_steps)
        return self.answer(reading, chunks)


class ChatView(_MessageView):
    @needs("chat")
    @open_to_end_users
    def post(self, request: Request, slug: str) -> HttpResponse:
        body = read_body(ChatRequest, request.body)
        chat = self.chat(PROTOCOL, body.id)
        if continued := body.continued():
            sent, held = self._continue(chat, continued), held_in([continued])
            elsewhere = held_in(each for each in body.given if each is not continued).results
            late = late_turns(sent, set(held.mentioned) - elsewhere)
            return self.stream(Reading(sent, late=late), held)
        said = body.said()
        if body.trigger == "submit-message":
            self._decide_in_passing(chat, [v for each in body.given for v in each.verdicts()])
        # `regenerate()` is also how a page retries after an error, and must not repeat a write.
        is_plain = body.trigger == "submit-message" and not body.message_id
        resent: Resent = "retry" if is_plain else "unknown"
        if not body.message:
            sent, unsettled = chat.send(said, resent), held_in(body.given).unsettled
            late = late_turns(sent, unsettled) if unsettled else []
            return self.stream(Reading(sent, late=late), HeldParts())
        if not is_plain:
            why = "To edit or regenerate, send the whole history as `messages`."
            raise Refusal("invalid_request", f"message: {why}")
        return self.stream(Reading(chat.send_after(chat.latest(), said, resent)), HeldParts())

    def _continue(self, chat: Chat, reply: UiMessage) -> Sent:
        latest = chat.latest()
        if not (sent := latest and sent_for(latest.session_id, reply.id)):
            why = "The last one must be the user's, or a reply that this chat got from here."
            raise Refusal("invalid_request", f"messages: {why}")
        self._decide(sent, list(reply.verdicts()))
        return sent

    def _decide_in_passing(self, chat: Chat, verdicts: list[Verdict]) -> None:
        """A decision may come with the user's next message, which a stale one must not block."""
        if verdicts and (latest := chat.latest()):
            asks = open_requests(self.caller, self.mount.slug, latest.session_id)
            theirs = decidable_calls(self.caller, latest.session_id, asks)
            self._decide(latest, [verdict for verdict in verdicts if verdict.id in theirs])

    def _decide(self, sent: Sent, verdicts: list[Verdict]) -> None:
        session = find_session(self.mount.slug, sent.session_id, self.caller)
        for each in {verdict.id: verdict for verdict in verdicts}.values():
            asked, approved = request_of(session, each.id), bool(each.approved)
            decide_once(self.caller, session, asked, approved=approved, reason=each.reason)


class ResumeView(_MessageView):
    @needs("chat")
    @open_to_end_users
    def get(self, request: Request, slug: str, chatId: str) -> HttpResponse:
        """The latest reply is sent from its start, and replaces the client's copy."""
        latest = self.chat(PROTOCOL, chatId).latest()
        reading = Reading(latest, late=late_turns(latest)) if latest else None
        if reading is None or was_delivered(reading):
            return HttpResponse(status=204)
        return self.stream(reading, HeldParts())
