"""The filters by which a link from the dashboard lists just what its figure counted."""

from datetime import datetime
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from agentserve.console.dashboard.statistics import SPANS


class RangeFilter(admin.SimpleListFilter):
    title = parameter_name = "range"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(key, f"Last {span.label}") for key, span in SPANS.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (key := self.value()) is None:
            return queryset
        return (
            self.since(request, queryset, SPANS[key].since()) if key in SPANS else queryset.none()
        )

    def since(self, request: HttpRequest, rows: QuerySet[Any], start: datetime) -> QuerySet[Any]:
        return rows.filter(created_at__gte=start)
