"""Checks that a folder holds the Django project that an agent names, and says how to fix it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from agentserve.agent_files.snapshot import Snapshot

_SETS_DJANGO = re.compile(rb"^[^#\n]*\bdjango\s*[=\]]", re.MULTILINE)
_NAMED_SETTINGS = re.compile(r"""DJANGO_SETTINGS_MODULE["']\s*,\s*["']([\w.]+)["']""")


def module_file(folder: Path, name: str) -> Path | None:
    stem = folder.joinpath(*name.split("."))
    return next(filter(os.path.isfile, (stem / "__init__.py", stem.with_suffix(".py"))), None)


def settings_not_found(root: Path, path: str, settings: str) -> str:
    """Why the module `settings` is not at `path` from the agent's folder, and the cure."""
    folder = Path(os.path.normpath(root / path))
    fault = f"path={path!r} holds no module {settings}"
    if not os.path.isdir(folder):  # noqa: PTH112
        fault = f"path={path!r} is not a folder"
    beside = sorted(root.parent.glob("[!.]*/"))
    for other in (root, *root.parents[:3], *sorted(root.glob("[!.]*/")), *beside):
        if module_file(other, settings) and os.path.isfile(other / "manage.py"):  # noqa: PTH113
            return f'{fault}; write path="{os.path.relpath(other, root)}"'
    if (named := _settings_of_manage_py(folder)) not in (None, settings):
        return f'{fault}; write settings="{named}", as its manage.py does'
    return f"{fault}; give the folder of manage.py, relative to the folder that holds agent/"


def not_settings(folder: Path, settings: str) -> str:
    """Django takes any module for its settings, and fails only at the first use of a model."""
    fault = f"{settings} is not a settings module, since it has no INSTALLED_APPS or DATABASES"
    if (named := _settings_of_manage_py(folder)) not in (None, settings):
        return f'{fault}; write settings="{named}", as manage.py does'
    return f"{fault}; name the module that has them, such as shop.settings"


def _settings_of_manage_py(folder: Path) -> str | None:
    with suppress(OSError, ValueError):
        if named := _NAMED_SETTINGS.search((folder / "manage.py").read_text()):
            return named[1]
    return None


def line_of_django(snapshot: Snapshot, file: str) -> int:
    """The line of an agent's settings that names its Django project."""
    found = _SETS_DJANGO.search(snapshot.files[file])
    return snapshot.files[file].count(b"\n", 0, found.end()) + 1 if found else 1
