from typing import Any

from django.urls import URLPattern, URLResolver, include, path

from agentserve.catalog import agent_folders
from agentserve.config import get_config
from agentserve.console import manual, widget
from agentserve.console.approvals import card_page
from agentserve.console.playground import urls as playground
from agentserve.deployments.api import AgentList
from agentserve.telemetry.api import Metrics
from channels_app.streams import AnswerStream
from channels_app.webhooks.openapi import add_channels
from sessions.api.info import OpenApiView
from sessions.api.urls import sending_routes

handler400 = "agentserve.web.errors.bad_request"
handler404 = "agentserve.console.playground.pages.not_found"
handler500 = "agentserve.web.errors.server_error"
_is_multi = get_config().mode != "single"


def per_agent(routes: Any) -> Any:
    """Put routes under `/<slug>`, or at the root with `--mode single`."""
    if get_config().mode == "single":
        return path("", include(routes), {"slug": agent_folders()[0].name})
    return path("<slug:slug>/", include(routes))


# The routes that an agent's OpenAPI document describes, its own among them.
agent_api: list[URLPattern | URLResolver] = [
    *sending_routes(AnswerStream),
    path("", include("sessions.api.urls")),
    path("", include("channels_app.schedules.api")),
    path("", include("evals.runs.api")),
]
agent_api.append(
    path("v1/openapi.json", OpenApiView.as_view(patterns=agent_api, add_channels=add_channels))
)

urlpatterns = [
    *(manual.urlpatterns if get_config().docs else ()),
    per_agent(agent_api),
    per_agent([path("widget.js", widget.script)]),
    per_agent("channels_app.protocols.urls"),
    per_agent("channels_app.webhooks.api"),
    # Here a request's `model` names the agent. With `--mode single`, these are the agent's own.
    path("", include("channels_app.protocols.openai.urls" if _is_multi else [])),
    path("v1/agents", AgentList.as_view()),
    path("", include("agentserve.deployments.management_api.urls")),
    path("", include("agentserve.connections.api")),
    path("metrics", Metrics.as_view()),
    path("", include("agentserve.console.urls")),
]
if get_config().playground:
    urlpatterns += [*playground.server_patterns, per_agent(playground.agent_patterns)]
    urlpatterns.append(playground.last_pattern)
else:
    urlpatterns.append(per_agent([path("playground", card_page.without_playground)]))
