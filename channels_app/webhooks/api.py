"""The URL of an agent's channels: who may call it, and which route answers."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from django.http import HttpRequest, HttpResponse
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt

from agentserve import node_health
from agentserve.access.authentication import admit, is_from_loopback
from agentserve.access.callers import Caller
from agentserve.access.end_users import admission
from agentserve.catalog import Mount, catalog
from agentserve.deployments import generation_header
from agentserve.sdk.channels.requests import Fields, Headers, Request
from agentserve.sdk.principals import is_end_user
from agentserve.text.error_hints import hint
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from agentserve.web.pooled_handler import Later
from channels_app.deliveries.driver import Driver, driver_for
from channels_app.requests import route_arguments
from channels_app.requests.bodies import decompressed
from channels_app.webhooks.dispatch import WebhookRequest
from sessions.eval_header import HEADER, eval_of, trial_of


@csrf_exempt  # The server's own policy makes that check, for a caller who is signed in.
def channel_view(http: HttpRequest, slug: str, channel: str, path: str = "/") -> HttpResponse:
    other = _other_generation(http, slug)
    driver = _driver(http, slug, channel, other)
    direct = not ("HTTP_ORIGIN" in http.META or catalog.is_deployed(slug)) and is_from_loopback(
        http
    )
    request = Request(
        method=http.method or "",
        path=path,
        headers=Headers(http.headers),
        query=Fields({name: str(http.GET[name]) for name in http.GET}),
        query_string=http.META.get("QUERY_STRING", ""),
        body=http.body,
        loopback=direct,
        secrets=driver.secrets,
    )
    return Later(partial(_answer, http, driver, decompressed(request), other))


def _other_generation(http: HttpRequest, slug: str) -> Mount | None:
    if generation_header.HEADER not in http.headers:
        return None
    mount = generation_header.addressed(http, admit(http, slug), slug)
    # A real delivery is stored, and its retries and replies belong to the active generation.
    if not eval_of(http):
        raise Refusal(
            "invalid_request", f"{generation_header.HEADER}: A channel also needs {HEADER}."
        )
    return mount


def _driver(http: HttpRequest, slug: str, name: str, other: Mount | None) -> Driver:
    mount = other or catalog.mounts.get(slug)
    project = mount and mount.project
    if project and name in project.channels and (driver := driver_for(project, name)):
        return driver
    try:
        admit(http, slug)
    except Refusal:
        # Nobody can check this sender now, and after a 401 it would not try again.
        if mount and not project:
            raise Refusal("unavailable", "The agent is not available. Try again later.") from None
        raise
    known = (other or catalog.get(slug)).loaded().channels
    raise Refusal("not_found", f"{slug} has no channel {name[:100]!r}; {hint(name, known)}")


async def _answer(
    http: HttpRequest, driver: Driver, request: Request, other: Mount | None
) -> HttpResponse:
    slug, caller = driver.project.slug, None
    with suppress(Refusal):  # A stranger is not told which routes there are.
        params = route_arguments.match(driver.channel, request.method, request.path)[1]
        request = replace(request, params=params)
    principal = None if HEADER in http.headers else await driver.admit(request)
    if principal is None:
        caller = await in_pool(_chat_caller, http, driver)
        principal = caller.principal
    elif is_end_user(principal):
        await in_pool(admission.require_named, slug, principal)
    (other or catalog.get(slug)).working()
    if node_health.stopping.is_set():
        raise Refusal("unavailable", "The server is shutting down. Try again shortly.")
    route, _ = route_arguments.match(driver.channel, request.method, request.path)
    incoming = WebhookRequest(driver, request, principal, caller, eval_of(http), trial_of(http))
    response = await incoming.answer(route)
    response.setdefault("X-Content-Type-Options", "nosniff")
    return response


def _chat_caller(http: HttpRequest, driver: Driver) -> Caller:
    caller = admit(http, driver.project.slug)
    caller.require("chat")
    if driver.has_own_auth and not caller.can("run_evals"):
        raise Refusal(
            "forbidden",
            f"{HEADER}: It replaces the channel's own auth, so it needs the right to run evals, "
            f"which {caller.principal} lacks. A token has it with chat, and approve or deploy.",
        )
    return caller


urlpatterns = [re_path(r"^v1/channels/(?P<channel>[^/]+)(?P<path>/[\s\S]*)?\Z", channel_view)]
