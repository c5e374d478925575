from django.apps import AppConfig
from django.db.models.signals import post_delete


class ChannelsConfig(AppConfig):
    name = "channels_app"
    verbose_name = "Channels"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted
        from agentserve.deployments.models import Deployment
        from channels_app.deliveries import cleanup, outbox
        from sessions import signals

        signals.committing.connect(outbox.write)
        signals.expiring.connect(cleanup.erase_old)
        signals.sparing.connect(cleanup.awaiting_delivery)
        post_delete.connect(cleanup.erase_with_deployment, Deployment)
        deleted.connect(cleanup.erase_agent)
