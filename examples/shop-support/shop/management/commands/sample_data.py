from typing import Any

from django.contrib.auth.models import User
from django.core.management import BaseCommand, call_command


class Command(BaseCommand):
    help = "Makes the tables, and fills an empty shop with two customers and their orders."

    def handle(self, *args: Any, **options: Any) -> None:
        call_command("migrate", verbosity=0)
        if User.objects.exists():
            self.stdout.write("The shop has customers already, so no sample data was added.")
            return
        call_command("loaddata", "sample_shop", verbosity=0)
        self.stdout.write("Sign in as customer1 or customer2, with the password sample-password.")
