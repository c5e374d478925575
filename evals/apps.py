from django.apps import AppConfig


class EvalsConfig(AppConfig):
    name = "evals"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleting
        from evals.runs import actions, cleanup, gate
        from sessions import signals

        actions.ended.connect(gate.report_verdict)
        signals.expiring.connect(cleanup.erase_old)
        deleting.connect(cleanup.erase_agent)
