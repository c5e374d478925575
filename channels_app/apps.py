from django.apps import AppConfig
from django.db.models.signals import post_delete
from django.utils.module_loading import import_string


class ChannelsConfig(AppConfig):
    name = "channels_app"
    verbose_name = "Channels"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted
        from agentserve.deployments.models import Deployment
        from channels_app.deliveries import cleanup, outbox
        from sessions import retention
        from sessions.log.writer import writer
        from sessions.turns.services import Services

        writer.with_events.append(outbox.write)
        retention.sweepers.append(cleanup.erase_old)
        retention.spared.append(cleanup.awaiting_delivery)
        post_delete.connect(cleanup.erase_with_deployment, Deployment)
        deleted.connect(cleanup.erase_agent)
        speaker = "channels_app.slack.poster.SlackPoster"
        Services.parts["slack"] = lambda project, ctx: import_string(speaker)(project, ctx)
        client = "channels_app.github.clients.client_for"
        Services.parts["github"] = lambda project, ctx: import_string(client)(project, ctx)
