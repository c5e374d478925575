"""The route that serves a file of a message or of a tool."""

from typing import Any

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from rest_framework.request import Request

from agentserve.access.callers import Caller
from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import any_caller
from agentserve.deployments.api import AgentView
from agentserve.sdk.files import UNKNOWN_TYPE
from agentserve.web.errors import Refusal
from agentserve.web.pooled_handler import Download
from agentserve.web.routes import route
from sessions.attachments import storage
from sessions.attachments.links import linked_file
from sessions.models import SessionFile, StoredFile
from sessions.ownership import visible_sessions

# A browser can run none of these. SVG is not among them, because it may hold a script.
PICTURE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
# A page could load these as a script or a style of this site, whatever their disposition.
_RUNNABLE = ("script", "css", "wasm")


class DownloadView(AgentView):
    linked: StoredFile | None = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        """A link's key stands in for a caller. A request that has a token goes by that."""
        if (key := request.GET.get("key")) and "HTTP_AUTHORIZATION" not in request.META:
            self.linked = linked_file(kwargs["slug"], kwargs["fileId"], key)
        if self.linked and request.method in ("GET", "HEAD"):
            self.format_kwarg = None
        else:
            super().initial(request, *args, **kwargs)

    @any_caller
    @open_to_end_users
    @route("downloadFile", OpenApiTypes.BINARY, media_type=UNKNOWN_TYPE)
    def get(self, request: Request, slug: str, fileId: str) -> HttpResponseBase:
        """Download a file that came with a message, or that a tool made."""
        response = download(self.linked or _find(slug, fileId, self.caller))
        if self.linked:
            response["Cross-Origin-Resource-Policy"] = "cross-origin"
        return response


def _find(slug: str, file_id: str, caller: Caller) -> StoredFile:
    uses = SessionFile.objects.filter(file_id=file_id, session__in=visible_sessions(slug, caller))
    if use := (uses.filter(shown=True) if caller.is_end_user else uses).select_related("file")[:1]:
        return use[0].file
    raise Refusal("not_found", f"None of your sessions has a file {file_id[:60]!r}.")


def download(file: StoredFile) -> Download:
    """Anyone may have written it, so a browser must never take it for a page of this site."""
    inline = file.media_type in PICTURE_TYPES
    runnable = any(word in file.media_type for word in _RUNNABLE)
    is_page = file.media_type.endswith(("html", "xml"))
    response = Download(storage.open_file(file.id), file.name, inline=inline)
    response["Content-Type"] = UNKNOWN_TYPE if runnable or is_page else file.media_type
    response["Content-Length"] = file.size
    response["Content-Security-Policy"] = "default-src 'none'; sandbox"
    response["X-Content-Type-Options"] = "nosniff"
    # Otherwise a page on another port or subdomain could show it with a staff login's cookie.
    response["Cross-Origin-Resource-Policy"] = "same-origin"
    return response
