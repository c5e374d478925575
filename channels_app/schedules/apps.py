from django.apps import AppConfig


class SchedulesConfig(AppConfig):
    name = "channels_app.schedules"
    label = "schedules"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted, deleting
        from channels_app.schedules import cleanup
        from sessions import signals

        signals.expiring.connect(cleanup.erase_old_runs)
        signals.sparing.connect(cleanup.awaiting_reminder)
        signals.signing_in.connect(cleanup.follow_sign_in)
        deleting.connect(cleanup.erase_agent)
        deleted.connect(cleanup.erase_agent)
