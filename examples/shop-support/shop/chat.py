"""All that the shop's backend needs for the chat."""

import logging
import os
from pathlib import Path

import httpx
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache

SLUG = Path(__file__).resolve().parents[1].name
AGENT_URL = os.environ.get("SHOP_AGENT_URL", f"http://127.0.0.1:3000/{SLUG}").rstrip("/")
# `agentserve dev` trusts callers on this machine. Any other server wants a token.
AGENT_TOKEN = os.environ.get("SHOP_AGENT_TOKEN", "")

log = logging.getLogger(__name__)


@never_cache
def chat_token(request: HttpRequest) -> HttpResponse:
    """Give the widget a token that lets it chat as the signed-in customer, and as nobody else."""
    if not request.user.is_authenticated:
        return HttpResponse(status=401)
    try:
        answer = httpx.post(
            f"{AGENT_URL}/v1/users/{request.user.pk}/token",
            headers={"Authorization": f"Bearer {AGENT_TOKEN}"} if AGENT_TOKEN else {},
            json={"name": request.user.get_username()},
        ).raise_for_status()
    except httpx.HTTPError as error:
        log.error("No chat token. Check SHOP_AGENT_URL and SHOP_AGENT_TOKEN. %s", error)
        return HttpResponse(status=502)
    return HttpResponse(answer.content, content_type="application/json")
