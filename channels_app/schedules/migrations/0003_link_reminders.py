"""Links each reminder that has already fired to its delivery."""

import json
from typing import Any

from django.db import migrations


def link_reminders(apps: Any, schema_editor: Any) -> None:
    reminders = apps.get_model("schedules", "Reminder").objects
    deliveries = apps.get_model("channels_app", "Delivery").objects
    fired = deliveries.filter(channel="schedule", kind="incoming", name="reminder", replay_of="")
    for uid, payload in list(fired.values_list("uid", "payload")):
        if reminder_id := (json.loads(payload) or {}).get("reminder"):
            reminders.filter(id=reminder_id).update(delivery_id=uid)


class Migration(migrations.Migration):
    dependencies = [("schedules", "0002_outcomes"), ("channels_app", "0003_leases")]

    operations = [migrations.RunPython(link_reminders, migrations.RunPython.noop)]
