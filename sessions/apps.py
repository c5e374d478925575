from django.apps import AppConfig


class SessionsConfig(AppConfig):
    name = "sessions"
    label = "agent_sessions"  # `django.contrib.sessions` has the plain one.
    verbose_name = "Conversations"

    def ready(self) -> None:
        from agentserve.deployments import actions
        from agentserve.deployments.reconciler import reconciler
        from sessions.lifecycle import generations

        reconciler.in_use = generations.in_use
        actions.deleted.connect(generations.end_turns)
