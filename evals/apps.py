from django.apps import AppConfig
from django.db.models.signals import post_delete


class EvalsConfig(AppConfig):
    name = "evals"

    def ready(self) -> None:
        from agentserve.deployments.gate import examiners
        from agentserve.deployments.models import Deployment
        from agentserve.deployments.reconciler import reconciler
        from evals.runs import actions, cleanup, gate, job
        from sessions import retention

        examiners.append(gate.start_smoke_evals)
        actions.ended.connect(gate.report_verdict)
        reconciler.sweepers.append(job.end_abandoned)
        retention.sweepers.append(cleanup.erase_old)
        post_delete.connect(cleanup.erase_with_deployment, Deployment)
