from django.apps import AppConfig


class ConnectionsConfig(AppConfig):
    name = "agentserve.connections"

    def ready(self) -> None:
        from agentserve.connections import actions, export
        from agentserve.connections.models import OAuthRecord, SharedConnection
        from agentserve.deployments.actions import deleted
        from agentserve.deployments.history import exporting
        from agentserve.secrets import encryption

        encryption.COLUMNS += [(SharedConnection, "credential"), (OAuthRecord, "ciphertext")]
        deleted.connect(actions.forget_agent)
        exporting.connect(export.attached_files)
