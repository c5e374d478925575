"""What a copied curl command sends in place of the browser's cookies. It never holds a token."""

import shlex

from django.http import HttpRequest

from agentserve.access import local_token, loopback
from agentserve.access.callers import Caller
from agentserve.config import get_config
from agentserve.console.token_link import new_token_path
from agentserve.web.origin import origin_of

_VARIABLE = "AGENTSERVE_BEARER_TOKEN"


def curl_credential(request: HttpRequest, caller: Caller, slug: str) -> str:
    """Return an option for a shell, or nothing if the command needs none."""
    if caller.principal == "anonymous":
        return ""
    if loopback.is_allowed() and not loopback.not_direct_loopback(request):
        if loopback.is_trusted():
            return ""
        file = shlex.quote(str(get_config().state / local_token.FILE))
        token = f"${{{_VARIABLE}:-$(cat {file})}}"
    else:
        # With the variable unset, the shell says this and sends nothing.
        form = origin_of(request) + new_token_path(slug, "chat", "tools")
        token = f"${{{_VARIABLE}:?Set it to a token from {form}}}"
    return f'-H "Authorization: Bearer {token}"'
