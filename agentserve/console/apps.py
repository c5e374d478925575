from django.apps import AppConfig
from django.contrib.admin import apps as admin_apps
from django.db.models.signals import post_migrate

from agentserve.console.auth.groups import grant_new_permissions


class ConsoleConfig(AppConfig):
    name = "agentserve.console"
    default = True

    def ready(self) -> None:
        # Each app's permissions are made on its own signal, and this app is the last.
        post_migrate.connect(grant_new_permissions, sender=self)


class AdminConfig(admin_apps.AdminConfig):
    default = False
    default_site = "agentserve.console.site.ConsoleSite"
