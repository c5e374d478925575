from typing import Any

from django.core.management import BaseCommand, CommandError

from agentserve.access import audit
from agentserve.config import get_config
from agentserve.secrets import encryption


class Command(BaseCommand):
    help = "Encrypts every stored secret under a new key. The server may be running."
    requires_system_checks = []

    def handle(self, *args: str, **options: Any) -> None:
        try:
            count = encryption.rotate()
        except (encryption.RotationError, OSError) as error:
            raise CommandError(str(error)) from None
        audit.record("shell", "key.rotate", values=count)
        config = get_config()
        if config.encryption_keys:
            key = "the first of AGENTSERVE_ENCRYPTION_KEYS. The others can be removed"
        else:
            key = f"a new key in {config.state / encryption.KEYS_FILE}. Back that file up"
        self.stdout.write(f"Encrypted {count} stored value{'s' * (count != 1)} under {key}.")
