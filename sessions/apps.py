from django.apps import AppConfig


class SessionsConfig(AppConfig):
    name = "sessions"
    label = "agent_sessions"  # `django.contrib.sessions` has the label `sessions`.
    verbose_name = "Conversations"

    def ready(self) -> None:
        from agentserve.deployments import actions
        from sessions.lifecycle.upkeep import generations

        actions.deleted.connect(generations.end_turns)
