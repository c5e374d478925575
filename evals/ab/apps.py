from django.apps import AppConfig
from django.db.models.signals import post_delete


class ExperimentsConfig(AppConfig):
    name = "evals.ab"
    label = "experiments"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted
        from agentserve.deployments.models import Deployment
        from channels_app.deliveries.driver import BUILT_IN
        from evals.ab import counting, enrolling
        from sessions.lifecycle import session_start
        from sessions.log.writer import writer

        session_start.enrollers.append(enrolling.enrol)
        writer.with_events.append(counting.count_turns)
        BUILT_IN[counting.CHANNEL] = "evals.ab.sampling.SampleDriver"
        post_delete.connect(enrolling.erase_with_deployment, Deployment)
        deleted.connect(enrolling.erase_agent)
