from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "channels_app.notifications"
    label = "notifications"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted
        from agentserve.secrets import encryption
        from channels_app.notifications import outbox
        from channels_app.notifications.models import Target
        from sessions import signals

        encryption.COLUMNS += [(Target, "secret")]
        signals.approval_requested.connect(outbox.on_requested)
        signals.approval_changed.connect(outbox.on_changed)
        signals.approval_settled.connect(outbox.on_settled)
        deleted.connect(outbox.forget_agent)
