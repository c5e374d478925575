"""The routes of the protocols, under an agent's address."""

from django.urls import URLPattern, URLResolver, include, path

from channels_app.protocols.ag_ui import views as ag_ui
from channels_app.protocols.ai_sdk import views as ai_sdk
from channels_app.protocols.stop_view import StopChatView

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("channels_app.protocols.openai.urls")),
    path("v1/ai-sdk", ai_sdk.ChatView.as_view()),
    path("v1/ai-sdk/<path:chatId>/stream", ai_sdk.ResumeView.as_view()),
    path("v1/ai-sdk/<path:chatId>/stop", StopChatView.as_view(protocol=ai_sdk.PROTOCOL)),
    path("v1/ag-ui", ag_ui.RunView.as_view()),
    path("v1/ag-ui/<path:chatId>/stop", StopChatView.as_view(protocol=ag_ui.PROTOCOL)),
]
