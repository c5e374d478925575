from django.apps import AppConfig


class ExperimentsConfig(AppConfig):
    name = "evals.experiments"
    label = "experiments"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted, deleting
        from evals.experiments import enrollment, turn_totals
        from sessions import signals

        signals.enrolling.connect(enrollment.enrol)
        signals.committing.connect(turn_totals.count_turns)
        deleting.connect(enrollment.erase_agent)
        deleted.connect(enrollment.erase_agent)
