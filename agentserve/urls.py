from typing import Any

from django.urls import include, path

from agentserve.config import get_config
from agentserve.console import manual
from agentserve.console.playground import urls as playground
from agentserve.deployments.api import AgentList
from agentserve.deployments.catalog import agent_folders
from agentserve.telemetry.api import Metrics

handler400 = "agentserve.web.errors.bad_request"
handler404 = "agentserve.console.playground.pages.not_found"
handler500 = "agentserve.web.errors.server_error"


def per_agent(routes: Any) -> Any:
    """Put routes under `/<slug>`, or at the root with `--mode single`."""
    if get_config().mode == "single":
        return path("", include(routes), {"slug": agent_folders()[0].name})
    return path("<slug:slug>/", include(routes))


urlpatterns = [
    *(manual.urlpatterns if get_config().docs else ()),
    per_agent("sessions.api.urls"),
    per_agent("channels_app.webhooks.api"),
    per_agent("channels_app.schedules.api"),
    per_agent("evals.runs.api"),
    path("v1/agents", AgentList.as_view()),
    path("", include("agentserve.deployments.management_api.urls")),
    path("", include("agentserve.connections.api")),
    path("metrics", Metrics.as_view()),
    path("", include("agentserve.console.urls")),
]
if get_config().playground:
    urlpatterns += [*playground.server_patterns, per_agent(playground.agent_patterns)]
    urlpatterns.append(playground.last_pattern)
