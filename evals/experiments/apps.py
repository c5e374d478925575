from django.apps import AppConfig
from django.db.models.signals import post_delete


class ExperimentsConfig(AppConfig):
    name = "evals.experiments"
    label = "experiments"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted
        from agentserve.deployments.models import Deployment
        from evals.experiments import enrollment, turn_totals
        from sessions import signals

        signals.enrolling.connect(enrollment.enrol)
        signals.committing.connect(turn_totals.count_turns)
        post_delete.connect(enrollment.erase_with_deployment, Deployment)
        deleted.connect(enrollment.erase_agent)
