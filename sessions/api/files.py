"""Routes that list and fetch the files of a session's workspace."""

from datetime import datetime
from urllib.parse import quote

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from pydantic import Field
from rest_framework.request import Request

from agentserve.access.permissions import any_caller
from agentserve.deployments.api import AgentView
from agentserve.sdk.events import Wire
from agentserve.web.json import Query, read_query
from agentserve.web.routes import Ok, reply, route
from sessions.ownership import find_session
from sessions.workspaces.file_browser import WorkspaceFiles

_BYTES = "application/octet-stream"


class FileFilter(Query):
    path: str = Field("", description="A folder to list instead of the whole workspace.")
    cursor: str = Field("", description="The last page's `next`.")
    limit: int = Field(200, ge=1, le=1000)


class WorkspaceFile(Wire):
    path: str
    size: int
    modified_at: datetime


class FilePage(Ok):
    files: list[WorkspaceFile]
    next: str | None


class WorkspaceView(AgentView):
    def files(self, session_id: str) -> WorkspaceFiles:
        session = find_session(self.mount.slug, session_id, self.caller, "view_any")
        return WorkspaceFiles(session, self.caller, self.mount)


class FileListView(WorkspaceView):
    @any_caller
    @route("listFiles", FilePage, query=FileFilter)
    def get(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """List the workspace's files at any depth. Pass `next` as `cursor` for more."""
        files, wanted = self.files(sessionId), read_query(FileFilter, request.GET)
        found = files.under(wanted.path, wanted.cursor, wanted.limit + 1)
        page = [
            WorkspaceFile(path=entry.path, size=entry.size, modified_at=entry.modified_at)
            for entry in found[: wanted.limit]
        ]
        return reply(FilePage(files=page, next=page[-1].path if found[wanted.limit :] else None))


class FileView(WorkspaceView):
    @any_caller
    @route("getFile", OpenApiTypes.BINARY, media_type=_BYTES)
    def get(self, request: Request, slug: str, sessionId: str, path: str) -> HttpResponse:
        """Download a file of the workspace."""
        name = quote(path.rpartition("/")[2])
        # A model wrote it, so a browser must never take it for a page or a script of this site.
        headers = {
            "Content-Disposition": f"attachment; filename*=utf-8''{name}",
            "Content-Security-Policy": "default-src 'none'; sandbox",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return HttpResponse(self.files(sessionId).content(path), _BYTES, headers=headers)
