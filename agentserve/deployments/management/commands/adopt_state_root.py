from typing import Any

from django.core.management import BaseCommand, CommandError

from agentserve.access import audit
from agentserve.config import StartError, get_config
from agentserve.deployments import cluster_checks


class Command(BaseCommand):
    help = (
        "Makes this state root the one that every node of the database must have. Workspaces and "
        "archives that are only in another can no longer be used. Nodes may be running."
    )
    requires_system_checks = []

    def handle(self, *args: str, **options: Any) -> None:
        root = get_config().state
        if not get_config().database_url:
            raise CommandError("On SQLite the database is in the state root. Set DATABASE_URL.")
        try:
            changed = cluster_checks.adopt()
        except StartError as error:
            raise CommandError(str(error)) from None
        if changed:
            audit.record("shell", "state_root.adopt", path=str(root))
        self.stdout.write(f"{root} is {'now' if changed else 'already'} the cluster's state root.")
