from django.apps import AppConfig
from django.db.models.signals import post_delete


class MemoryConfig(AppConfig):
    name = "agentserve.memory"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted
        from agentserve.deployments.models import Deployment
        from agentserve.memory import actions

        post_delete.connect(actions.erase_with_deployment, Deployment)
        deleted.connect(actions.erase_last_writes)
