"""Sets up the Django project that an agent names, with whichever Django is on the import path."""

import importlib
import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from agentserve.agent_files.django_layout import (
    line_of_django,
    module_file,
    not_settings,
    settings_not_found,
)
from agentserve.agent_files.modules import Modules
from agentserve.sdk.context_parts.secrets import Secrets
from agentserve.sdk.django_project import EVAL_FOLDER_VARIABLE, Django


def is_configured() -> bool:
    conf = sys.modules.get("django.conf")
    return bool(conf and conf.settings.configured)


def set_up(modules: Modules, file: str, project: Django, secrets: Mapping[str, str]) -> bool:
    """`file` has the agent's settings. False means that a fault was reported."""
    snapshot = modules.snapshot
    folder, line = (snapshot.root / project.path).resolve(), line_of_django(snapshot, file)
    modules.django_folder = folder
    with modules.reporting(file, line):
        from django import setup

        os.environ.update(project.variables(Secrets(project.secret_names, secrets)))
        os.environ["DJANGO_SETTINGS_MODULE"] = project.settings
        sys.path.insert(0, str(folder))
        try:
            settings = importlib.import_module(project.settings)
        except ModuleNotFoundError as error:
            if not f"{project.settings}.".startswith(f"{error.name}."):
                raise
            fault = settings_not_found(snapshot.root, project.path, project.settings)
            snapshot.report.error(file, line, f"django: {fault}")
            return False
        if not hasattr(settings, "INSTALLED_APPS") and not hasattr(settings, "DATABASES"):
            snapshot.report.error(file, line, f"django: {not_settings(folder, project.settings)}")
            return False
        is_ready = False  # The block below reports some errors, and then goes on.
        with _reporting_in_settings(modules, folder, project.settings), _keeping_logs(modules):
            setup(set_prefix=False)
            is_ready = True
        scratch = os.environ.get(EVAL_FOLDER_VARIABLE)
        if is_ready and scratch and project.eval_fixtures is not None:
            from agentserve.agent_files.django_eval_databases import use_eval_databases

            use_eval_databases(Path(scratch), folder, project.eval_fixtures)
        return is_ready
    return False


@contextmanager
def _reporting_in_settings(modules: Modules, folder: Path, settings: str) -> Iterator[None]:
    """Django finds a wrong app or handler after the settings have run, so no frame is theirs."""
    try:
        yield
    except Exception as error:
        if not (path := module_file(folder, settings)):
            raise
        # A package of settings often has a base.py, which the named module imports.
        loaded = (getattr(each, "__file__", None) or "" for each in list(sys.modules.values()))
        beside = [Path(name) for name in loaded if Path(name).parent == path.parent]
        path, line = _place_of(re.findall(r"'([\w.]+)'", str(error)), [path, *beside]) or (path, 1)
        with modules.reporting(os.path.relpath(path, modules.snapshot.root), line):
            raise


def _place_of(names: list[str], files: list[Path]) -> tuple[Path, int] | None:
    """The first line with a string that starts with one of the names that an error quotes."""
    for path in files if names else ():
        quoted = re.compile(rf"""["']({"|".join(map(re.escape, names))})[."']""")
        for number, text in enumerate(path.read_text("utf-8", "replace").split("\n"), 1):
            if quoted.search(text.partition("#")[0]):
                return path, number
    return None


@contextmanager
def _keeping_logs(modules: Modules) -> Iterator[None]:
    """`LOGGING` may disable every logger and replace the root's handlers, but not for the agent."""
    ours = logging.getLogger("agentserve")
    level, handlers = ours.level, list(logging.root.handlers)
    try:
        yield
    finally:
        ours.setLevel(level)
        for name, logger in list(logging.root.manager.loggerDict.items()):
            is_own = name.partition(".")[0] in (ours.name, modules.package)
            if is_own and isinstance(logger, logging.Logger):
                logger.disabled = False
        if handlers and (handlers[0] not in logging.root.handlers or not ours.propagate):
            for logger in (ours, logging.getLogger(modules.package)):
                logger.handlers, logger.propagate = list(handlers), False
