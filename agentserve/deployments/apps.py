from django.apps import AppConfig
from django.db.models.signals import post_save


class DeploymentsConfig(AppConfig):
    name = "agentserve.deployments"
    verbose_name = "Deployments"

    def ready(self) -> None:
        from agentserve.access import loopback, staff

        post_save.connect(loopback.end_trust, "deployments.Token")
        post_save.connect(loopback.end_trust, "auth.User")
        post_save.connect(staff.assign_principal, "auth.User")
