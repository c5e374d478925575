"""A queued job names its function by path, and two such functions have moved."""

from typing import Any

from django.db import migrations
from django_q.signing import BadSignature, SignedPackage

_MOVED = {
    "agentserve.deployments.building.job.build": "agentserve.deployments.builds.job.build",
    "agentserve.cloud.job.run_turn": "agentserve.server.parts.cloud_job",
}


def rename(apps: Any, schema_editor: Any) -> None:
    for job in apps.get_model("django_q", "OrmQ").objects.all():
        try:
            task = SignedPackage.loads(job.payload)
        except BadSignature:
            continue  # No worker could have run it either.
        if task["func"] in _MOVED:
            job.payload = SignedPackage.dumps(task | {"func": _MOVED[task["func"]]})
            job.save(update_fields=["payload"])


class Migration(migrations.Migration):
    dependencies = [
        ("deployments", "0005_existing_callers"),
        ("django_q", "0018_task_success_index"),
    ]
    operations = [migrations.RunPython(rename)]
