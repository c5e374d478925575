"""A queued job names its function by path, and one such function has moved and one is gone."""

from typing import Any

from django.db import migrations
from django_q.signing import BadSignature, SignedPackage

_MOVED = {"agentserve.deployments.building.job.build": "agentserve.deployments.builds.job.build"}


def update_jobs(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("django_q", "OrmQ").objects
    # These queues held only the jobs of cloud turns. Such a turn resumes as after a crash.
    jobs.filter(key__startswith="node:").delete()
    for job in jobs.all():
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
    operations = [migrations.RunPython(update_jobs)]
