from django.apps import AppConfig


class MemoryConfig(AppConfig):
    name = "agentserve.memory"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleted, deleting
        from agentserve.memory import actions
        from sessions.signals import signing_in

        deleting.connect(actions.erase_agent)
        deleted.connect(actions.erase_last_writes)
        signing_in.connect(actions.follow_sign_in)
