"""Routes that read what has happened: runtime logs and the audit trail."""

from django.http import HttpResponse
from rest_framework.request import Request

from agentserve.access.models import AuditEntry
from agentserve.catalog import catalog
from agentserve.deployments import runtime_logs
from agentserve.deployments.api import ManagementView
from agentserve.deployments.management_api import schemas
from agentserve.web.json import read_query
from agentserve.web.routes import reply, route


class LogsView(ManagementView):
    @route("getLogs", schemas.Lines, query=schemas.LogQuery)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """Read the runtime log of a deployed or mounted agent, the oldest line first."""
        query = read_query(schemas.LogQuery, request.GET)
        rows = runtime_logs.read(catalog.get(slug).slug, query.after, query.limit)
        lines = [schemas.Line.model_validate(row, from_attributes=True) for row in rows]
        return reply(schemas.Lines(lines=lines))


class AuditView(ManagementView):
    @route("getAuditTrail", schemas.AuditPage, query=schemas.AuditQuery)
    def get(self, request: Request) -> HttpResponse:
        """Read who changed what, the newest first."""
        query = read_query(schemas.AuditQuery, request.GET)
        rows = AuditEntry.objects.order_by("-id")
        if agent := query.agent or self.caller.only_agent:
            self.caller.require_reach(agent)
            rows = rows.filter(agent=agent)
        if query.before is not None:
            rows = rows.filter(id__lt=query.before)
        found = list(rows.values()[: query.limit + 1])
        entries = [schemas.Entry.model_validate(row) for row in found[: query.limit]]
        more = len(found) > query.limit
        return reply(schemas.AuditPage(entries=entries, next=entries[-1].id if more else None))
