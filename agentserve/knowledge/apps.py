from django.apps import AppConfig
from django.db.models.signals import post_save


class KnowledgeConfig(AppConfig):
    name = "agentserve.knowledge"

    def ready(self) -> None:
        from agentserve.deployments.actions import deleting, rolling_back
        from agentserve.deployments.drafts.store import changed
        from agentserve.knowledge import cleanup, drafts, removals

        changed.connect(removals.follow_draft)
        changed.connect(drafts.index_changes)
        rolling_back.connect(removals.forget)
        post_save.connect(removals.forget_for_other_source, "deployments.Generation")
        deleting.connect(removals.forget)
        deleting.connect(cleanup.drop_agent)
