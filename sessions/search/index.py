"""Keeps each session's words in one row.

A turn never writes here. A search first adds what is new in the sessions that it may see, and each
node does the same for idle sessions now and then, so that little is left for a search to do.
"""

import asyncio
import json
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from agentserve.access.end_users.visibility import shown_event
from agentserve.jobs.write_pause import pause_since
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool
from sessions.log.transaction import Log, Transaction
from sessions.models import Event, SearchWords, Session
from sessions.search.words import words_in

logger = logging.getLogger("agentserve.search")

_POLL_SECONDS = 60
_SESSIONS_AT_ONCE = 50
_EVENTS_AT_ONCE = 2000
_TEXT_FIELDS = {
    "message.received": ("text",),
    "message.completed": ("text",),
    "message.appended": ("delta",),
    "question.requested": ("question", "options"),
    "question.answered": ("answer",),
    "file.created": ("name",),
    "actions.requested": (),
    "action.result": ("output",),
}
# Whether end users see a tool's calls can change with a deploy, so they never search those.
_OF_TOOLS = ("actions.requested", "action.result")
_READ = [*(_TEXT_FIELDS.keys() - {"message.appended"}), "message.discarded"]


def catch_up(sessions: QuerySet[Session], seconds: float) -> bool:
    """Index what is new in these sessions, newest first. Return whether the time was enough."""
    deadline, waiting = time.monotonic() + seconds, _behind(sessions)
    while waiting:
        if (began := time.monotonic()) > deadline:
            return False
        if waiting := _index_some(waiting):
            pause_since(began)
    return True


async def poll() -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        quiet_since = timezone.now() - timedelta(seconds=_POLL_SECONDS)
        try:
            waiting = await in_pool(_behind, Session.objects.filter(updated_at__lt=quiet_since))
            while waiting:
                began = time.monotonic()
                waiting = await in_pool(_index_some, waiting)
                await asyncio.sleep(9 * (time.monotonic() - began))
        except DATABASE_DOWN:
            continue
        except Exception:
            logger.exception("Sessions could not be indexed, and will be tried again")


def _behind(sessions: QuerySet[Session]) -> list[str]:
    new = Q(words=None) | Q(words__next_index__lt=F("next_index"))
    return sorted(sessions.filter(new).order_by().values_list("id", flat=True), reverse=True)


@transaction.atomic
def _index_some(waiting: list[str]) -> list[str]:
    """Index the first few, and return those that still wait.

    The sessions are locked, or words that an erasure has just removed could be stored again.
    """
    ids, tx = waiting[:_SESSIONS_AT_ONCE], Transaction()
    tx.lock(ids, skip_locked=True)
    titles = dict(Session.objects.filter(id__in=ids).values_list("id", "title"))
    stored = SearchWords.objects.in_bulk(ids)
    rows: list[SearchWords] = []
    spans, room, again = Q(), _EVENTS_AT_ONCE, []
    for session_id, title in titles.items():
        row = stored.get(session_id) or SearchWords(session_id=session_id, shown=title)
        if not (room and (log := tx.logs.get(session_id))):
            again.append(session_id)
            continue
        start, row.next_index = row.next_index, min(log.next_index, row.next_index + room)
        spans |= Q(session=session_id, index__gte=start, index__lt=row.next_index)
        room -= row.next_index - start
        rows.append(row)
        if row.next_index < log.next_index:
            again.append(session_id)
    if rows:
        _add_words(rows, tx.logs, Event.objects.filter(spans, type__in=_READ))
    return again + waiting[_SESSIONS_AT_ONCE:]


def _add_words(rows: list[SearchWords], logs: dict[str, Log], events: QuerySet[Event]) -> None:
    shown: dict[str, list[str]] = defaultdict(list)
    hidden: dict[str, list[str]] = defaultdict(list)
    for session_id, kind, data in events.values_list("session", "type", "data"):
        if kind == "message.discarded":
            kind, data = "message.appended", _unfinished_reply(session_id, data)
        hidden[session_id] += _texts(kind, data)
        if kind not in _OF_TOOLS and (seen := shown_event(logs[session_id].agent, kind, data)):
            shown[session_id] += _texts(kind, seen)
    for row in rows:
        for_all = words_in(" ".join([row.shown, *shown[row.pk]]))
        others = set(words_in(" ".join([row.hidden, *hidden[row.pk]]))).difference(for_all)
        row.shown, row.hidden = " ".join(for_all), " ".join(others)
    SearchWords.objects.bulk_create(
        rows,
        update_conflicts=True,
        unique_fields=["session"],
        update_fields=["next_index", "shown", "hidden"],
    )


def _unfinished_reply(session_id: str, discarded: str) -> str:
    """A reply that was stopped is only in its deltas. Return them as one."""
    deltas = Event.objects.filter(
        session=session_id,
        type="message.appended",
        data__contains=json.loads(discarded)["messageId"],
    )
    pieces = deltas.order_by("index").values_list("data", flat=True)
    return json.dumps({"delta": "".join(json.loads(piece)["delta"] for piece in pieces)})


def _texts(kind: str, stored: str) -> Iterator[str]:
    data = json.loads(stored)
    waiting = [data.get(name) for name in _TEXT_FIELDS[kind]]
    waiting += [file["name"] for file in data.get("attachments", ())]
    waiting += [action["input"] for action in data.get("actions", ())]
    while waiting:
        match value := waiting.pop():
            case dict():
                waiting += value.values()
            case list():
                waiting += value
            case None | bool():
                pass
            case _:
                yield str(value)
