"""Stores the names of missing secrets, which older rows have only inside an error's text."""

import re
from typing import Any

from django.db import migrations, models

_NAMES = re.compile(r"declared secrets have no value: ([\w, ]+)\.")


def read_names(apps: Any, schema_editor: Any) -> None:
    for model, field in (("Deployment", "problem"), ("Generation", "error")):
        rows = apps.get_model("deployments", model).objects
        for pk, text in rows.exclude(**{field: ""}).values_list("pk", field):
            if found := _NAMES.search(text):
                rows.filter(pk=pk).update(missing_secrets=found[1].split(", "))


class Migration(migrations.Migration):
    dependencies = [("deployments", "0006_build_job_path")]
    operations = [
        migrations.AddField(
            "deployment",
            "missing_secrets",
            models.JSONField(default=list, help_text="Those that `problem` is about."),
        ),
        migrations.AddField(
            "generation",
            "missing_secrets",
            models.JSONField(default=list, help_text="Those that `error` is about."),
        ),
        migrations.RunPython(read_names, migrations.RunPython.noop),
    ]
