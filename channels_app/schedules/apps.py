from django.apps import AppConfig
from django.db.models.signals import post_delete


class SchedulesConfig(AppConfig):
    name = "channels_app.schedules"
    label = "schedules"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted
        from agentserve.deployments.models import Deployment
        from channels_app.schedules import cleanup
        from sessions import signals

        signals.expiring.connect(cleanup.erase_old_runs)
        signals.sparing.connect(cleanup.awaiting_reminder)
        post_delete.connect(cleanup.erase_with_deployment, Deployment)
        deleted.connect(cleanup.erase_agent)
