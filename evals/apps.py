from django.apps import AppConfig
from django.db.models.signals import post_delete


class EvalsConfig(AppConfig):
    name = "evals"

    def ready(self) -> None:
        from agentserve.deployments.models import Deployment
        from evals.runs import actions, cleanup, gate
        from sessions import signals

        actions.ended.connect(gate.report_verdict)
        signals.expiring.connect(cleanup.erase_old)
        post_delete.connect(cleanup.erase_with_deployment, Deployment)
