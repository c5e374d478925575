"""The view that serves `GET /metrics`."""

from django.http import HttpResponse
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from rest_framework.request import Request
from rest_framework.views import APIView

from agentserve.access.authentication import admit
from agentserve.catalog import catalog
from agentserve.telemetry.prometheus import MetricsCollector, OutageCollector
from agentserve.web.errors import DATABASE_DOWN, Refusal

# These are the server's own policy. A token or a user is given rights one by one.
_POLICY = ("loopback", "anonymous", "bearer")


class Metrics(APIView):
    def get(self, request: Request) -> HttpResponse:
        encode, content_type = choose_encoder(request.META.get("HTTP_ACCEPT", ""))
        body = encode(_figures_for(request))
        return HttpResponse(body, content_type, headers={"Cache-Control": "no-store"})


def _figures_for(request: Request) -> Collector:
    try:
        caller = admit(request._request)
    except DATABASE_DOWN:
        return OutageCollector()
    if not (caller.principal in _POLICY or caller.can("metrics") or caller.can("view_any")):
        message = "This needs a token with the metrics scope, or the right to view sessions."
        raise Refusal("forbidden", message)
    return MetricsCollector(
        {slug: mount for slug, mount in catalog.mounts.items() if caller.reaches(slug)}
    )
