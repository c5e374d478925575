from django.apps import AppConfig


class ConnectionsConfig(AppConfig):
    name = "agentserve.connections"

    def ready(self) -> None:
        from agentserve.connections import actions
        from agentserve.connections.models import OAuthRecord, SharedConnection
        from agentserve.connections.registry import registry
        from agentserve.deployments.actions import deleted
        from agentserve.deployments.reconciler import reconciler
        from agentserve.secrets import encryption

        encryption.COLUMNS += [(SharedConnection, "credential"), (OAuthRecord, "ciphertext")]
        reconciler.followers.append(registry.refresh)
        deleted.connect(actions.forget_agent)
