from django.apps import AppConfig


class ConnectionsConfig(AppConfig):
    name = "agentserve.connections"

    def ready(self) -> None:
        from agentserve.connections import actions
        from agentserve.connections.models import OAuthRecord, SharedConnection
        from agentserve.deployments.actions import deleted
        from agentserve.secrets import encryption

        encryption.COLUMNS += [(SharedConnection, "credential"), (OAuthRecord, "ciphertext")]
        deleted.connect(actions.forget_agent)
