from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError
from django.utils import timezone

from agentserve.access import loopback
from agentserve.access.rights import SCOPES
from agentserve.access.tokens import create_token
from agentserve.catalog import agent_folders
from agentserve.deployments.models import Deployment


class Command(BaseCommand):
    help = "Makes a token and prints it, once."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument(
            "--scope", action="append", choices=SCOPES, help="Repeats. Left out: chat."
        )
        parser.add_argument("--agent", default="", help="One agent's slug. Left out: all.")
        parser.add_argument("--days", type=float, help="Days until it expires. Left out: never.")

    def handle(self, *args: str, **options: Any) -> None:
        days = options["days"]
        if days is not None and not 0 < days <= 36500:
            raise CommandError("--days must be above 0 and at most 36500.", returncode=2)
        expires_at = timezone.now() + timedelta(days=days) if days else None
        was_trusted = loopback.is_trusted()
        try:
            _, value = create_token(
                options["name"], options["scope"] or ["chat"], options["agent"], expires_at
            )
        except ValidationError as error:
            problems = [f"{field}: {texts[0]}" for field, texts in error.message_dict.items()]
            raise CommandError(" ".join(problems), returncode=2) from None
        self.stdout.write(value)
        if was_trusted and not loopback.is_trusted():
            self.stderr.write("From now on, loopback callers of `serve` need a credential too.")
        known = [folder.name for folder in agent_folders()]
        known += Deployment.objects.values_list("slug", flat=True)
        if known and options["agent"] not in ("", *known):
            self.stderr.write(f"No agent is named {options['agent']!r} yet: {', '.join(known)}.")
