"""Writes a row for each handler and hook, in the transaction that stores its event."""

import json
from collections.abc import Iterator
from typing import Any

from django.utils import timezone

from agentserve.catalog import catalog
from agentserve.deployments.reconciler import reconciler
from agentserve.loader import Project
from agentserve.sdk.channels.channel import DELTAS, RESERVED_CHANNELS
from agentserve.sdk.events import SessionForked
from channels_app.deliveries import handler_names, rows
from channels_app.models import Delivery
from sessions.log.records import Record
from sessions.log.transaction import Log, Transaction


def write(tx: Transaction, **signal: Any) -> None:
    """Any node may write any agent's events, as when it expires an approval or ends a peer's turn.

    If it lacks the agent, it writes rows that a node which has the agent will `assign`.
    """
    if not (reconciler.serving or catalog.mounts):
        return  # A command, such as a restore, tells nobody.
    new: list[Delivery] = []
    for log in tx.logs.values():
        if log.fresh and not log.eval:
            mount = catalog.mounts.get(log.agent)
            project = mount.project if mount else None
            if project is None or project.hooks or log.channel not in RESERVED_CHANNELS:
                for record in _own(log):
                    new += _rows(project, log, record.type, record.index)
    if new:
        Delivery.objects.bulk_create(new)
        rows.notify_on_commit()


def assign(project: Project, session_id: str, tx: Transaction) -> None:
    """Replace the rows that were written while the agent did not load with one for each listener.

    Rows run in the order of their ids, so those that have come since are written again too.
    """
    waiting = Delivery.objects.filter(session=session_id, status=Delivery.Status.WAITING)
    first = (
        waiting.filter(handler=handler_names.ALL)
        .order_by("id")
        .values_list("id", flat=True)
        .first()
    )
    if first is None:
        return
    later = waiting.filter(id__gte=first, attempts=0).exclude(lane="")
    old, new = list(later.select_for_update().order_by("id")), list[Delivery]()
    Delivery.objects.filter(id__in=[row.pk for row in old]).delete()
    for row in old:
        if row.handler == handler_names.ALL:
            new += _rows(project, tx.open(session_id), row.name, json.loads(row.payload)["index"])
        else:
            row.pk = None
            new.append(row)
    Delivery.objects.bulk_create(new)


def _own(log: Log) -> list[Record]:
    """What a fork copies and closes happened in another session, which has told of it."""
    forked = [record.index for record in log.fresh if record.type == SessionForked.type]
    if not forked:
        return log.fresh
    copied = {record.turn_id for record in log.fresh[: forked[-1]]} - {""}
    return [record for record in log.fresh[forked[-1] :] if record.turn_id not in copied]


def _rows(project: Project | None, log: Log, type: str, index: int) -> Iterator[Delivery]:
    for kind, channel, handler in _listeners(project, log.channel, type):
        row = rows.new_row(
            kind,
            log.agent,
            channel,
            {"index": index},
            name=type,
            handler=handler,
            principal=log.owner,
            session_id=log.id,
            lane=f"{log.id}/{channel}",
        )
        if log.dry_run:
            row.status, row.ended_at = Delivery.Status.SKIPPED, timezone.now()
            row.reason = "Its session is a dry run."
        yield row


def _listeners(
    project: Project | None, channel_id: str, type: str
) -> Iterator[tuple[Delivery.Kind, str, str]]:
    if project is None:
        if type not in DELTAS:
            yield Delivery.Kind.EVENT, channel_id, handler_names.ALL
        return
    if channel := project.channels.get(channel_id):
        if type in channel.driver_events:
            yield Delivery.Kind.EVENT, channel_id, handler_names.OWN
        for name, handler in handler_names.named_handlers(channel).items():
            if type in handler.types:
                yield Delivery.Kind.EVENT, channel_id, name
    for name, hook in project.hooks.items():
        if type in hook.types:
            yield Delivery.Kind.HOOK, name, ""
