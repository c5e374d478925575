"""The view that serves `GET /metrics`."""

from typing import Any

from django.http import HttpResponse
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.views import APIView

from agentserve.access.permissions import caller_of
from agentserve.catalog import catalog
from agentserve.telemetry.prometheus import MetricsCollector, OutageCollector
from agentserve.web.errors import DATABASE_DOWN, Refusal

# These are the server's own policy. A token or a user is given rights one by one.
_POLICY = ("loopback", "anonymous", "bearer")


class MayReadMetrics(BasePermission):
    def has_permission(self, request: Request, view: APIView) -> bool:
        caller = caller_of(request)
        if not (caller.principal in _POLICY or caller.can("metrics") or caller.can("view_any")):
            message = "This needs a token with the metrics scope, or the right to view sessions."
            raise Refusal("forbidden", message)
        return True


class Metrics(APIView):
    permission_classes = [MayReadMetrics]

    def get(self, request: Request) -> HttpResponse:
        reaches = caller_of(request).reaches
        return self._encoded(
            MetricsCollector({m.slug: m for m in catalog.listed() if reaches(m.slug)})
        )

    def handle_exception(self, exc: Exception) -> Any:
        """No token can be checked while the database is down, so anyone is told that much."""
        if isinstance(exc, DATABASE_DOWN):
            return self._encoded(OutageCollector())
        return super().handle_exception(exc)

    def _encoded(self, figures: Collector) -> HttpResponse:
        encode, content_type = choose_encoder(self.request.META.get("HTTP_ACCEPT", ""))
        return HttpResponse(encode(figures), content_type, headers={"Cache-Control": "no-store"})
