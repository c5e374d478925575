"""Links earlier deliveries to their turn, where only one began in the session while they ran."""

from typing import Any

from django.db import migrations
from django.db.models import Count, Min, OuterRef, Subquery


def link_turns(apps: Any, schema_editor: Any) -> None:
    deliveries = apps.get_model("channels_app", "Delivery").objects
    own = deliveries.filter(id=OuterRef(OuterRef("delivery_id")))
    turns = apps.get_model("agent_sessions", "Turn").objects.filter(
        session_id=OuterRef("session_id"),
        direct=False,
        created_at__gte=Subquery(own.values("created_at")),
        created_at__lte=Subquery(own.values("ended_at")),
    )
    only = turns.values("session_id").annotate(count=Count("id"), first=Min("uid")).filter(count=1)
    reaches = apps.get_model("channels_app", "Reach").objects.filter(turn=None)
    reaches.update(turn=Subquery(only.values("first")))


class Migration(migrations.Migration):
    dependencies = [("channels_app", "0004_reach_turn")]

    operations = [migrations.RunPython(link_turns, migrations.RunPython.noop)]
