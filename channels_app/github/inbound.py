"""Turns a webhook's request, or a change that polling found, into a row of the inbox."""

import hashlib
import re
from dataclasses import replace
from typing import Any
from urllib.parse import unquote_to_bytes

from pydantic import ValidationError

from agentserve.config import get_config
from agentserve.integrations.github import event_names, payloads, saved_answers
from agentserve.integrations.github.payloads import CommentEvent, GitHubEvent, RunEvent, StatusEvent
from agentserve.loader import Project
from agentserve.sdk.channels.exceptions import Skip
from agentserve.sdk.channels.requests import Request
from agentserve.sdk.github.channel import GitHubChannel
from agentserve.text.error_hints import explain
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal
from agentserve.web.json import parse_json
from agentserve.web.pool import in_pool
from channels_app.deliveries.driver_store import DriverStore
from channels_app.github import filters
from channels_app.github.duplicates import REMEMBER_SECONDS, GitHubChange
from channels_app.github.replay import REPLAY

_MAX_ID_CHARS = 200


def read(request: Request) -> tuple[str, str, dict[str, Any]]:
    name, body = request.headers.get("X-GitHub-Event", ""), request.body
    if not re.fullmatch(event_names.EVENT, name):
        raise Refusal("invalid_request", "X-GitHub-Event: Name the event, such as pull_request.")
    delivery = request.headers.get("X-GitHub-Delivery") or hashlib.sha256(body).hexdigest()
    if len(delivery) > _MAX_ID_CHARS:
        raise Refusal(
            "invalid_request", f"X-GitHub-Delivery: The limit is {_MAX_ID_CHARS} characters."
        )
    # By the body, since curl calls JSON a form unless it is told otherwise.
    if body.startswith(b"payload="):
        field = body.partition(b"&")[0].removeprefix(b"payload=")
        body = unquote_to_bytes(field.replace(b"+", b" "))
    if not isinstance(payload := parse_json(body), dict):
        raise Refusal("invalid_request", "The body must be a JSON object.")
    return delivery, name, payload


def parsed(name: str, payload: dict[str, Any]) -> GitHubEvent:
    try:
        return payloads.parse(name, clean(payload))
    except ValidationError as invalid:
        said = "; ".join(map(explain, invalid.errors()[:5]))
        raise Refusal("invalid_request", f"This is not a {name} payload. {said}.") from None


def place_of(event: GitHubEvent) -> str:
    """`owner/name#7`, or `owner/name@commit` with no thread. Empty if it has neither."""
    repository = event.repository and event.repository.full_name.lower()
    if repository and (thread := event.thread):
        return f"{repository}#{thread.number}"
    return f"{repository}@{event.head_sha}" if repository and event.head_sha else ""


def polls(project: Project, channel: GitHubChannel) -> bool:
    poll = channel.settings.poll
    wanted = not get_config().public_url if poll is None else poll
    return wanted and bool(channel.settings.named(project.env))


class InboundEvent:
    def __init__(self, project: Project, channel: GitHubChannel, store: DriverStore) -> None:
        self._project, self._channel, self._store = project, channel, store

    async def incoming(
        self, delivery: str, name: str, payload: dict[str, Any], *, live: bool = True
    ) -> GitHubChange:
        """Unless it is `live`, as in an eval, it leaves no trace for later deliveries to meet."""
        # A payload may have 25 MB.
        channel, event = self._channel, await in_pool(parsed, name, payload)
        place, thread = place_of(event), event.thread
        where = place or (event.repository.full_name if event.repository else "")
        incoming = GitHubChange(
            name=event.topic,
            payload={"event": name, "payload": payload},
            id=delivery,
            principal=f"github:{event.sender.login}" if event.sender else "github",
            summary=f"{where} {thread.title if thread else ''}".strip(),
            lane=place,
        )
        offline = not live and _has_answers(event)
        live = live and not delivery.startswith(REPLAY)
        try:
            filters.check_payload(channel, self._project.env, event, offline=offline)
            if live and polls(self._project, channel) and name in event_names.ACTIONS:
                identity = _stored_as("change", f"{place} {event.topic} {_identity(event)}")
                incoming = replace(incoming, identity=identity)
            if live and (key := self._debounce_key(event)):
                await self._refuse_overtaken(key, event)
                return replace(incoming, debounce=key, delay=channel.settings.debounce)
        except Skip as skip:
            return replace(incoming, skip=str(skip))
        return incoming

    def _debounce_key(self, event: GitHubEvent) -> str:
        """Events replace each other only if the same handlers would get the same change."""
        channel, place = self._channel, place_of(event)
        each_counts = isinstance(event, CommentEvent) or event.event not in event_names.ACTIONS
        if each_counts or not channel.settings.debounce:
            return ""
        handlers = [channel.listeners.index(x) for x in channel.listening(event.event, event.verb)]
        return f"{place} {event.event} {handlers} {_subject(event)}"

    async def _refuse_overtaken(self, key: str, event: GitHubEvent) -> None:
        """Deliveries come in any order, and a late one must not replace a newer one."""
        if at := str(getattr(event.thread, "updated_at", "")):
            name = _stored_as("latest", key)
            if at < await self._store.get(name, ""):
                raise Skip("A newer event of this kind came first.")
            await self._store.set(name, at, ttl=REMEMBER_SECONDS)


def _has_answers(event: GitHubEvent) -> bool:
    """A slip in a fixture must not send its case to the real GitHub."""
    if hasattr(event, saved_answers.FIELD) and saved_answers.answers_of(event) is None:
        raise Refusal(
            "invalid_request", f"{saved_answers.FIELD}: Give an object of paths and answers."
        )
    return hasattr(event, saved_answers.FIELD)


def _subject(event: GitHubEvent) -> str:
    if isinstance(event, RunEvent):
        return f"{event.run.name} {(event.run.app or {}).get('id')}"
    if isinstance(event, StatusEvent):
        return event.context
    return getattr(getattr(event, "label", None), "name", "")


def _identity(event: GitHubEvent) -> object:
    if isinstance(event, CommentEvent):
        return event.comment.id
    if isinstance(event, RunEvent):
        return event.run.id
    return event.head_sha if event.action == "synchronize" else _subject(event)


def _stored_as(kind: str, text: str) -> str:
    return f"{kind}:{hashlib.sha256(text.encode()).hexdigest()}"
