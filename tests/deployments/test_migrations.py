import os
import subprocess
import sys

UPGRADE = """
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from agentserve.deployments.models import Deployment, Generation

before = "deployments", "0006_build_job_path"
call_command("migrate", *before, verbosity=0)
old = MigrationLoader(connection).project_state(before).apps.get_model
for slug, error in [
    ("a", "These declared secrets have no value: ONE, TWO_2. Set them in the admin."),
    ("b", "The agent does not load."),
]:
    deployment = old("deployments.Deployment").objects.create(slug=slug, problem=error)
    deployment.generations.create(number=1, error=error)
call_command("migrate", verbosity=0)
for model in (Deployment, Generation):
    print([row.missing_secrets for row in model.objects.order_by("id")])
"""


def test_the_missing_secrets_of_older_failures_are_read_from_their_errors(databases, tmp_path):
    env = os.environ | databases.prepare(tmp_path)
    manage = [sys.executable, "-P", "-m", "agentserve", "manage", "--state-root", tmp_path]

    printed = subprocess.check_output([*manage, "shell", "-v0", "-c", UPGRADE], env=env, text=True)

    assert printed.splitlines() == ["[['ONE', 'TWO_2'], []]"] * 2
