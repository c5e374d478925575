from django.urls import URLPattern, path

from sessions.api import (
    decisions,
    downloads,
    feedback,
    files,
    history,
    info,
    messages,
    tools,
    user_data,
    user_tokens,
)

_SESSION = "v1/session/<str:sessionId>"


def sending_routes(answer_stream: messages.MakeStream) -> list[URLPattern]:
    """These can answer with a stream, and streams belong to a later part."""
    return [
        path("v1/session", messages.NewSessionView.as_view(answer_stream=answer_stream)),
        path(_SESSION, messages.SessionView.as_view(answer_stream=answer_stream)),
    ]


urlpatterns = [
    path(f"{_SESSION}/stop", messages.StopView.as_view()),
    path(f"{_SESSION}/fork", messages.ForkView.as_view()),
    path(f"{_SESSION}/feedback", feedback.FeedbackView.as_view()),
    path(f"{_SESSION}/stream", history.StreamView.as_view()),
    path(f"{_SESSION}/ws", history.StreamView.as_view(schema=None)),
    path(f"{_SESSION}/events", history.EventsView.as_view()),
    path(f"{_SESSION}/events/<int:index>/request", history.ModelRequestView.as_view()),
    path(f"{_SESSION}/files", files.FileListView.as_view()),
    path(f"{_SESSION}/files/<path:path>", files.FileView.as_view()),
    path(f"{_SESSION}/cost", history.CostView.as_view()),
    path(f"{_SESSION}/approvals", decisions.ApprovalsView.as_view()),
    path(f"{_SESSION}/approvals/<str:callId>", decisions.DecisionView.as_view()),
    path(f"{_SESSION}/questions/<str:callId>", decisions.AnswerView.as_view()),
    path("v1/files/<str:fileId>", downloads.DownloadView.as_view()),
    path("v1/sessions", history.SessionListView.as_view()),
    path("v1/approvals", decisions.AgentApprovalsView.as_view()),
    path("v1/tools/<str:name>", tools.ToolView.as_view()),
    path("v1/users/<path:userId>/token", user_tokens.UserTokenView.as_view()),
    path("v1/users/<path:userId>/export", user_data.UserExportView.as_view()),
    path("v1/users/<path:userId>", user_data.UserView.as_view()),
    path("v1/visitors", user_tokens.VisitorsView.as_view()),
    path("v1/visitors/sign-in", user_tokens.SignInView.as_view()),
    path("v1/info", info.InfoView.as_view()),
]
