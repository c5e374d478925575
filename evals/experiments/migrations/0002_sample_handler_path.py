"""A sample's delivery names its function by path, and that function has moved."""

from typing import Any

from django.db import migrations


def rename(apps: Any, schema_editor: Any) -> None:
    deliveries = apps.get_model("channels_app", "Delivery").objects
    deliveries.filter(handler="evals.ab.sampling:take").update(
        handler="evals.experiments.samples:take"
    )


class Migration(migrations.Migration):
    dependencies = [("experiments", "0001_initial"), ("channels_app", "0001_initial")]
    operations = [migrations.RunPython(rename)]
