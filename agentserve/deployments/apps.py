from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_save


class DeploymentsConfig(AppConfig):
    name = "agentserve.deployments"
    verbose_name = "Deployments"

    def ready(self) -> None:
        from agentserve.access import loopback, staff
        from agentserve.deployments.models import Deployment, Generation
        from agentserve.deployments.reconciler import reconciler
        from agentserve.secrets import encryption
        from agentserve.secrets.actions import secrets_changed

        encryption.COLUMNS.append((Deployment, "git_credential"))
        encryption.CACHES.append((Generation, "manifest"))
        secrets_changed.connect(lambda **signal: reconciler.sync(), weak=False)
        post_save.connect(loopback.end_trust, "deployments.Token")
        post_save.connect(loopback.end_trust, settings.AUTH_USER_MODEL)
        post_save.connect(staff.assign_principal, settings.AUTH_USER_MODEL)
