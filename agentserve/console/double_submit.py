"""Carries out a submission once, however often the browser sends its request.

A submission is named by something random that only its page has: the CSRF token of an admin form,
which Django masks afresh for each page, or a header of the playground. The first request stores a
row under that name, so this holds across nodes. A repeat gets the first one's answer, because the
browser shows only the last.
"""

import asyncio
import base64
import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin

from agentserve.access.authentication import admit
from agentserve.console.models import Press
from agentserve.console.pages import render_page
from agentserve.web.errors import DATABASE_DOWN, Refusal, as_refusal
from agentserve.web.pool import Steps, in_pool
from agentserve.web.pooled_handler import InSteps, Later

_HEADER = "HTTP_X_AGENT_PRESS"
_REMEMBERED = timedelta(days=1)
# An answer may show a new token, which a later reload must not show again.
_ANSWER_SECONDS = 10
_WAIT_SECONDS = 60
_POLL_SECONDS = 0.1
_REPEATED = "This was already sent, so it was not carried out again. Check what came of it first."


@dataclass(frozen=True)
class _Key:
    """The cipher cannot be had from the digest, so only a repeat can read the stored answer."""

    digest: str
    cipher: Fernet
    from_form: bool

    @classmethod
    def of(cls, *parts: object, from_form: bool) -> "_Key":
        hashed = hashlib.sha512(repr(parts).encode()).digest()
        return cls(hashed[:32].hex(), Fernet(base64.urlsafe_b64encode(hashed[32:])), from_form)


class DoubleSubmitMiddleware(MiddlewareMixin):
    """It comes first, so that the answer which it stores has every cookie and header."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if (key := vars(request).get("double_submit_key")) is None:
            return response
        return _store_when_known(key, response)

    def process_view(
        self, request: HttpRequest, view: object, args: object, kwargs: dict[str, Any]
    ) -> HttpResponse | None:
        if request.method in ("GET", "HEAD", "OPTIONS"):
            return None
        if (key := _form_key(request) or _header_key(request, kwargs.get("slug", ""))) is None:
            return None
        try:
            Press.objects.filter(created_at__lt=timezone.now() - _REMEMBERED).delete()
            _, is_first = Press.objects.get_or_create(digest=key.digest)
        except DATABASE_DOWN as error:
            return as_refusal(error).response()
        if not is_first:
            return Later(partial(_first_answer, request, key))
        vars(request)["double_submit_key"] = key
        return None


def _form_key(request: HttpRequest) -> _Key | None:
    # What htmx posts is a check, which stays on its page and may be made again.
    if not request.path.startswith("/admin/") or "HTTP_HX_REQUEST" in request.META:
        return None
    # A script sends the cookie's shorter token, which is the same for all of its requests.
    from_page = len(request.POST.get("csrfmiddlewaretoken", "")) == CSRF_TOKEN_LENGTH
    if not (from_page and request.user.is_staff):
        return None
    fields = list(request.POST.lists())
    return _Key.of(request.user.pk, request.get_full_path(), fields, from_form=True)


def _header_key(request: HttpRequest, slug: str) -> _Key | None:
    # A channel would store the header with its delivery.
    if not (name := request.META.pop(_HEADER, "")):
        return None
    vars(request).pop("headers", None)
    body = request.body  # Before the CSRF check reads it as a form.
    try:
        caller = admit(request, slug).principal
    except Refusal:
        return None  # A stranger writes no row. The view refuses, or has an auth of its own.
    return _Key.of(caller, name, request.method, request.get_full_path(), body, from_form=False)


def _store_when_known(key: _Key, response: HttpResponse) -> HttpResponse:
    if isinstance(response, InSteps):
        return InSteps(_store_after_steps(key, response))
    if isinstance(response, Later):
        return Later(lambda: asyncio.shield(_store_later(key, response)))
    return _store(key, response)


def _store_after_steps(key: _Key, rest: InSteps) -> Steps[HttpResponse]:
    return _store_when_known(key, (yield from rest.finish()))


async def _store_later(key: _Key, promise: Later) -> HttpResponse:
    try:
        response = await promise.answer()
    except Exception as error:
        response = as_refusal(error).response()
    return await in_pool(_store, key, response)


def _store(key: _Key, response: HttpResponse) -> HttpResponse:
    row = Press.objects.filter(digest=key.digest)
    # After a download or a "try again" the page stays as it is, and its form must work again.
    may_repeat = "Content-Disposition" in response or "Retry-After" in response
    with suppress(*DATABASE_DOWN):  # The action has happened, so its caller gets the answer.
        if response.streaming or (key.from_form and may_repeat):
            row.delete()
            return response
        cookies = [cookie.OutputString() for cookie in response.cookies.values()]
        head = json.dumps([response.status_code, dict(response.items()), cookies])
        row.update(answer=key.cipher.encrypt(f"{head}\n".encode() + response.content).decode())
    return response


async def _first_answer(request: HttpRequest, key: _Key) -> HttpResponse:
    stored = Press.objects.filter(digest=key.digest).values_list("answer", flat=True)
    deadline = time.monotonic() + _WAIT_SECONDS
    while (answer := await in_pool(stored.first)) == "":
        if time.monotonic() > deadline:
            break
        await asyncio.sleep(_POLL_SECONDS)
    try:
        head, _, content = key.cipher.decrypt(answer or "", _ANSWER_SECONDS).partition(b"\n")
    except InvalidToken:
        if not key.from_form:
            raise Refusal("conflict", _REPEATED) from None
        return await in_pool(
            render_page, request, "notice", "Already sent", status=409, text=_REPEATED
        )
    status, headers, cookies = json.loads(head)
    response = HttpResponse(content, status=status, headers=headers)
    for cookie in cookies:
        response.cookies.load(cookie)
    return response
