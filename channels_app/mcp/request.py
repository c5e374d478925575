"""One admitted request to an agent's MCP endpoint."""

from dataclasses import dataclass
from typing import Self

from agentserve.access.authentication import admit
from agentserve.access.callers import Caller
from agentserve.catalog import Mount, catalog
from agentserve.web.errors import Refusal
from agentserve.web.origin import origin_of
from agentserve.web.pooled_handler import Scope, make_request


@dataclass(frozen=True)
class McpRequest:
    scope: Scope
    caller: Caller
    mount: Mount
    origin: str

    @classmethod
    def admitted(cls, slug: str, scope: Scope) -> Self:
        request = make_request(scope)
        try:
            caller = admit(request, slug, end_users=True)
        except Refusal as refusal:
            # The protocol wants 403 for a page that is turned away. A 401 would start a sign-in.
            if "Origin" in request.headers and "Authorization" not in request.headers:
                raise Refusal("forbidden", str(refusal)) from None
            raise
        mount = catalog.get(slug)
        caller.require("chat")
        return cls(scope, caller, mount, origin_of(request))

    def again(self) -> Self:
        """A token may have been revoked while its holder waited."""
        return self.admitted(self.mount.slug, self.scope)
