"""`/healthz` and `/readyz`.

They are answered on the event loop, because a locked database can hold every request thread.
"""

from django.http import JsonResponse

from agentserve import node_health
from agentserve.web.errors import Refusal
from agentserve.web.pooled_handler import Scope, Send, send_response
from sessions.turns.runner import runner

PATHS = ("/healthz", "/readyz")


async def answer(scope: Scope, send: Send) -> None:
    cause = _why_not_ready() if scope["path"] == "/readyz" else None
    response = Refusal("unavailable", cause).response() if cause else JsonResponse({"ok": True})
    await send_response(send, response, response.content, head_only=scope["method"] == "HEAD")


def _why_not_ready() -> str | None:
    if node_health.stopping.is_set():
        return "The server is shutting down."
    if not runner.healthy:
        return "The database is down or the disk is full."
    if node_health.faults:  # Anyone may ask, so the paths and hosts are left to the log.
        return (
            f"This node lacks the cluster's {' or '.join(node_health.faults)}. Its log says more."
        )
    return None
