"""These routes are under each agent's address, and also at the server's root."""

from django.urls import path

from channels_app.protocols.openai.chat_completions import ChatCompletionsView
from channels_app.protocols.openai.model_list import ModelsView
from channels_app.protocols.openai.responses import (
    CancelResponseView,
    NewResponseView,
    ResponseView,
)

urlpatterns = [
    path("v1/models", ModelsView.as_view()),
    path("v1/models/<str:model>", ModelsView.as_view()),
    path("v1/chat/completions", ChatCompletionsView.as_view()),
    path("v1/responses", NewResponseView.as_view()),
    path("v1/responses/<str:responseId>", ResponseView.as_view()),
    path("v1/responses/<str:responseId>/cancel", CancelResponseView.as_view()),
]
