from django.apps import AppConfig
from django.db.models.signals import post_delete


class ExperimentsConfig(AppConfig):
    name = "evals.experiments"
    label = "experiments"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted
        from agentserve.deployments.models import Deployment
        from channels_app.deliveries.driver import BUILT_IN
        from evals.experiments import enrollment, turn_totals
        from sessions.lifecycle import session_start
        from sessions.log.writer import writer

        session_start.enrollers.append(enrollment.enrol)
        writer.with_events.append(turn_totals.count_turns)
        BUILT_IN[turn_totals.CHANNEL] = "evals.experiments.samples.SampleDriver"
        post_delete.connect(enrollment.erase_with_deployment, Deployment)
        deleted.connect(enrollment.erase_agent)
