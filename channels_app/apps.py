from django.apps import AppConfig


class ChannelsConfig(AppConfig):
    name = "channels_app"
    verbose_name = "Channels"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted, deleting
        from channels_app.deliveries import cleanup, outbox
        from sessions import signals

        signals.committing.connect(outbox.write)
        signals.expiring.connect(cleanup.erase_old)
        signals.sparing.connect(cleanup.awaiting_delivery)
        signals.signing_in.connect(cleanup.follow_sign_in)
        deleting.connect(cleanup.erase_agent)
        deleted.connect(cleanup.erase_agent)
