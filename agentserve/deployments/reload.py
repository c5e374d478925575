"""Loads an agent again when one of its files is saved. Sessions and running turns carry on."""

import logging
from pathlib import Path

from agentserve.catalog import catalog
from agentserve.config import StartError, get_config
from agentserve.deployments.reconciler import reconciler
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool

logger = logging.getLogger("agentserve.catalog")


async def reload_on_save() -> None:
    from watchfiles import Change, DefaultFilter, awatch

    config = get_config()
    served, state = config.dir.resolve(), config.state
    ordinary = DefaultFilter()

    def is_relevant(change: Change, name: str) -> bool:
        path = Path(name)
        if path.is_relative_to(state) or path.name.startswith(".env"):
            return False
        parts = path.relative_to(served).parts
        # Tools write elsewhere in the project, and that must not reload the agent under them.
        is_agent = "agent" in parts[:2] or (len(parts) == 1 and not path.is_file())
        return is_agent and ordinary(change, str(Path(*parts)))

    async for changes in awatch(served, watch_filter=is_relevant, ignore_permission_denied=True):
        before = catalog.projects()
        try:
            await in_pool(reconciler.rescan, [Path(name) for _, name in changes])
        except (StartError, *DATABASE_DOWN) as error:
            logger.error("%s", error)
        for slug, project in catalog.projects().items():
            if project is not before.pop(slug, None):
                logger.info("Reloaded %s", slug)
