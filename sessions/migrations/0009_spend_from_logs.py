"""Makes a `Spend` row of each model call that the logs hold."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.db import migrations
from django.db.models import Max


def _paid_events(apps: Any) -> Iterator[dict[str, Any]]:
    events = apps.get_model("agent_sessions", "Event").objects
    sessions = apps.get_model("agent_sessions", "Session").objects
    forks = events.filter(type="session.forked").values_list("session_id")
    copied_through = dict(forks.annotate(Max("index")))
    paid = events.filter(
        type__in=["message.completed", "compaction.completed", "subagent.completed"]
    )
    kin = ("session__agent", "session__root_id", "session__parent_id")
    for row in paid.values(
        "id", "session_id", "index", "type", "turn_uid", "at", "data", *kin
    ).iterator():
        if row["index"] < copied_through.get(row["session_id"], 0):
            continue
        data, session_id = json.loads(row["data"]), row["session_id"]
        ids = {"session_id": session_id, "parent_id": row["session__parent_id"] or ""}
        if row["type"] == "subagent.completed":
            # Only a child that has been deleted has no events of its own to count.
            if sessions.filter(id=data["childSessionId"]).exists():
                continue
            ids = {"session_id": data["childSessionId"], "parent_id": session_id}
        yield ids | {
            "id": f"spend_{row['id']}",
            "at": row["at"],
            "agent": row["session__agent"],
            "top_id": row["session__root_id"] or session_id,
            "turn_uid": row["turn_uid"] if ids["session_id"] == session_id else "",
            "input_tokens": data["usage"]["inputTokens"],
            "output_tokens": data["usage"]["outputTokens"],
            "usd": data["costUsd"],
        }


def fill(apps: Any, schema_editor: Any) -> None:
    spend, turn = (apps.get_model("agent_sessions", name) for name in ("Spend", "Turn"))
    rows = _paid_events(apps)
    while batch := list(islice(rows, 500)):
        spend.objects.bulk_create(spend(**row) for row in batch)
    for parked in list(turn.objects.filter(state="parked").select_related("session")):
        top_id = parked.session.root_id or parked.session_id
        calls = list(spend.objects.filter(top_id=top_id, turn_uid=parked.uid))
        costs = [call.usd for call in calls]
        turn.objects.filter(id=parked.id).update(
            input_tokens=sum(call.input_tokens for call in calls),
            output_tokens=sum(call.output_tokens for call in calls),
            cost_usd=None if None in costs else sum(costs),
        )


def empty(apps: Any, schema_editor: Any) -> None:
    apps.get_model("agent_sessions", "Spend").objects.all().delete()


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0008_spend")]

    operations = [migrations.RunPython(fill, empty)]
