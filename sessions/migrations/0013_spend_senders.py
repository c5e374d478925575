"""Gives each `Spend` row its sender and its model, where the session is still there to say."""

import json
from itertools import islice
from typing import Any

from django.db import migrations

_SENDERS = """
UPDATE agent_sessions_spend AS spend SET
    top_agent = COALESCE(
        (SELECT agent FROM agent_sessions_session WHERE id = spend.top_id), spend.agent
    ),
    sender = COALESCE(
        (SELECT NULLIF(sender, '') FROM agent_sessions_turn WHERE uid = spend.turn_uid),
        (SELECT owner FROM agent_sessions_session WHERE id = spend.top_id),
        ''
    )
"""


def fill(apps: Any, schema_editor: Any) -> None:
    """A row that was made from an event is named after it. A summary's event names no model."""
    events = apps.get_model("agent_sessions", "Event").objects
    replies = events.filter(type="message.completed").values_list("id", "data").iterator()
    with schema_editor.connection.cursor() as cursor:
        cursor.execute(_SENDERS)
        while batch := list(islice(replies, 500)):
            cursor.executemany(
                "UPDATE agent_sessions_spend SET model = %s WHERE id = %s",
                [(json.loads(data).get("model", ""), f"spend_{id}") for id, data in batch],
            )


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0012_budgets")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
