from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError
from django.db import transaction
from django.utils import timezone

from agentserve.access import loopback
from agentserve.access.rights import SCOPES
from agentserve.access.staff import principal_of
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
        parser.add_argument(
            "--group", action="append", default=[], help="Repeats. Whose approvals it may decide."
        )
        parser.add_argument(
            "--person", metavar="USERNAME", help="The staff account that it counts as in approvals."
        )
        parser.add_argument("--days", type=float, help="Days until it expires. Left out: never.")

    def handle(self, *args: str, **options: Any) -> None:
        days = options["days"]
        if days is not None and not 0 < days <= 36500:
            raise CommandError("--days must be above 0 and at most 36500.", returncode=2)
        expires_at = timezone.now() + timedelta(days=days) if days else None
        was_trusted = loopback.is_trusted()
        scopes, person = options["scope"] or ["chat"], self._person(options["person"])
        if options["group"] and "approve" not in scopes:
            raise CommandError("--group is for approvals. Add --scope approve.", returncode=2)
        try:
            with transaction.atomic():
                groups = [self._group(name) for name in options["group"]]
                _, value = create_token(
                    options["name"],
                    scopes,
                    options["agent"],
                    expires_at,
                    groups=groups,
                    person=person,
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

    def _group(self, name: str) -> Group:
        if (group := Group.objects.filter(name=name).first()) is None:
            group = Group(name=name)
            group.full_clean()
            group.save()
            self.stderr.write(f"There was no group {name!r}, so it has been made.")
        return group

    def _person(self, username: str | None) -> str:
        if username is None:
            return ""
        if (user := User.objects.filter(username=username).first()) is None:
            raise CommandError(f"--person: There is no account {username!r}.", returncode=2)
        return principal_of(user)
