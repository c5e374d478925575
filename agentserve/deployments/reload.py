"""Loads an agent again when one of its files is saved. Sessions and running turns carry on."""

import logging
from contextlib import aclosing
from pathlib import Path

from agentserve.catalog import catalog
from agentserve.config import StartError, get_config
from agentserve.deployments import setup_notices
from agentserve.deployments.reconciler import reconciler
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool

logger = logging.getLogger("agentserve.catalog")

# How soon a Django project is watched once an agent names it.
_CHECK_MS = 1000
_INSTALLED = ("site-packages", "node_modules")


async def reload_on_save() -> None:
    while True:
        await _watch(_django_projects())


async def _watch(projects: dict[str, Path]) -> None:
    """Return once the agents name other Django projects than these."""
    from watchfiles import Change, DefaultFilter, awatch

    config = get_config()
    served, state = config.dir.resolve(), config.state
    ordinary = DefaultFilter()

    def is_relevant(change: Change, name: str) -> bool:
        path = Path(name)
        if path.is_relative_to(state) or path.name.startswith(".env"):
            return False
        if any(_is_python_of(folder, path) for folder in projects.values()):
            return True
        if not path.is_relative_to(served):
            return False
        parts = path.relative_to(served).parts
        # Tools write elsewhere in the project, and that must not reload the agent under them.
        is_agent = "agent" in parts[:2] or (len(parts) == 1 and not path.is_file())
        return is_agent and ordinary(change, str(Path(*parts)))

    folders = {served, *projects.values()}
    watching = awatch(
        *(folder for folder in folders if folders.isdisjoint(folder.parents)),
        watch_filter=is_relevant,
        ignore_permission_denied=True,
        rust_timeout=_CHECK_MS,
        yield_on_timeout=True,
    )
    async with aclosing(watching):
        async for changes in watching:
            if paths := [Path(name) for _, name in changes]:
                await _reload(paths, projects)
            if _django_projects() != projects:
                return


async def _reload(changed: list[Path], projects: dict[str, Path]) -> None:
    setup_notices.saved(changed)
    before = catalog.projects()
    users = [s for s, folder in projects.items() if any(_is_python_of(folder, p) for p in changed)]
    try:
        await in_pool(reconciler.rescan, changed, users)
    except (StartError, *DATABASE_DOWN) as error:
        logger.error("%s", error)
    for slug, project in catalog.projects().items():
        if project is not before.pop(slug, None):
            logger.info("Reloaded %s", slug)


def _django_projects() -> dict[str, Path]:
    """The mounted agents' projects, by slug."""
    named = {slug: m.django_folder for slug, m in catalog.mounts.items() if not m.deployed}
    return {slug: folder for slug, folder in named.items() if folder and folder.is_dir()}


def _is_python_of(project: Path, path: Path) -> bool:
    if path.suffix != ".py" or not path.is_relative_to(project):
        return False
    parts = path.relative_to(project).parts
    return not any(part.startswith(".") or part in _INSTALLED for part in parts)
