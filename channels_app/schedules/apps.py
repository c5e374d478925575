from django.apps import AppConfig
from django.db.models.signals import post_delete


class SchedulesConfig(AppConfig):
    name = "channels_app.schedules"
    label = "schedules"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted
        from agentserve.deployments.models import Deployment
        from channels_app.deliveries.cleanup import after_restore
        from channels_app.deliveries.driver import BUILT_IN
        from channels_app.schedules import cleanup
        from channels_app.schedules.models import CHANNEL
        from channels_app.schedules.reminders import DatabaseReminderStore
        from sessions import retention
        from sessions.turns.services import Services

        BUILT_IN[CHANNEL] = "channels_app.schedules.driver.ScheduleDriver"
        Services.parts["reminders"] = lambda project, ctx: DatabaseReminderStore(
            project.slug, ctx.session
        )
        retention.sweepers.append(cleanup.erase_old_runs)
        retention.spared.append(cleanup.awaiting_reminder)
        after_restore.append(cleanup.drop_overdue)
        post_delete.connect(cleanup.erase_with_deployment, Deployment)
        deleted.connect(cleanup.erase_agent)
