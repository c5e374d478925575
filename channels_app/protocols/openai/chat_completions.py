"""`POST /v1/chat/completions`."""

from django.http import HttpResponse
from rest_framework.request import Request

from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import needs
from agentserve.web.origin import origin_of
from channels_app.protocols.openai import bodies, open_webui
from channels_app.protocols.openai.base_view import OpenAiView
from channels_app.protocols.openai.completion_chunks import CompletionChunks
from channels_app.protocols.turn_stream import Reading


class ChatCompletionsView(OpenAiView):
    @needs("chat")
    @open_to_end_users
    def post(self, request: Request, slug: str) -> HttpResponse:
        body = self.body(bodies.CompletionRequest)
        messages, stream = bodies.messages_of("messages", body.messages), bool(body.stream)
        chat = self.chat_for("chat-completions", body, body.response_format, "response_format")
        if open_webui.is_task(request, messages, stream=stream):
            sent = open_webui.for_task(chat).send_after(None, messages, "regenerate")
        else:
            sent = chat.send(messages, self.resent)
        wants_usage = not stream or bool(body.stream_options and body.stream_options.include_usage)
        is_parsed = chat.options.output_schema is not None
        chunks = CompletionChunks(
            id=f"chatcmpl-{sent.turn_id.removeprefix('turn_')}",
            model=slug,
            origin=origin_of(request),
            shows_usage=wants_usage and not self.caller.is_end_user,
            is_json=is_parsed or chat.project.output is not None,
            is_parsed=is_parsed,
        )
        return self.answer(Reading(sent, stream), chunks)
