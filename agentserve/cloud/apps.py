from django.apps import AppConfig
from django.utils.module_loading import import_string


class CloudConfig(AppConfig):
    name = "agentserve.cloud"

    def ready(self) -> None:
        from agentserve import jobs
        from agentserve.config import get_config
        from sessions.turns.runner import runner
        from sessions.turns.services import Services

        # By name, so that a server with no cloud agent imports none of it.
        runner.elsewhere = lambda claim: import_string("agentserve.cloud.dispatch.run")(claim)
        finder = "agentserve.cloud.checkouts.finder"
        Services.parts["checkout"] = lambda project, ctx: import_string(finder)(project, ctx)
        if "cloud" in get_config().pools:
            jobs.preloads.append("agentserve.cloud.job")
