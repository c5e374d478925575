"""Imports an agent's Python files under a package name that belongs to one load.

The code comes from the snapshot, not the disk. So nothing touches `sys.path`, no bytecode is
cached, and an import inside a function still gets its own generation after the files have changed.
"""

import copy
import importlib
import itertools
import os
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import TypeVar

from pydantic import ValidationError

from agentserve.agent_files.snapshot import Snapshot
from agentserve.text.error_hints import explain, nearest, summarise
from agentserve.text.text_files import ADVICE, decode_text

T = TypeVar("T")

INSTALL_ADVICE = "install it in the server's environment"

_OURS = Path(__file__).parents[1]
_numbers = itertools.count(1)
_snapshots: dict[str, Snapshot] = {}
_NOT_UTF_8 = re.compile("'utf-8' codec can't decode|Non-UTF-8 code|cannot contain null bytes")


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, *parts = name.split(".")
        snapshot = _snapshots.get(package)
        if snapshot is None:
            return None
        stem = "/".join(["agent", *parts])
        candidates = [f"{stem}/__init__.py", f"{stem}.py"]
        file = next((each for each in candidates if each in snapshot.files), None)
        if file is None and not any(each.startswith(f"{stem}/") for each in snapshot.files):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        file = file or candidates[0]
        location = str(snapshot.root / file)
        loader = _Loader(name, location, snapshot.files.get(file, b""))
        return spec_from_file_location(name, location, loader=loader)


_finder = _Finder()


def forget(package: str) -> None:
    _snapshots.pop(package, None)
    for name in list(sys.modules):
        if name.partition(".")[0] == package:
            sys.modules.pop(name, None)


class Modules:
    """The Python of one load. Whatever it raises goes to the report, with file and line."""

    django_folder: Path | None = None
    """The agent's Django project, whose files count as the author's too."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = self._whole = snapshot
        self.package = f"_agentserve_agent_{next(_numbers)}"
        self._used: list[object] = []
        _snapshots[self.package] = snapshot
        if _finder not in sys.meta_path:
            sys.meta_path.insert(0, _finder)

    def within(self, folder: str) -> "Modules":
        """The same package, seen from a subagent's folder."""
        view = copy.copy(self)
        view.snapshot = self.snapshot.within(folder)
        return view

    def load(self, file: str) -> ModuleType | None:
        stem = self.snapshot.real(file).removeprefix("agent").removesuffix(".py")
        name = self.package + stem.replace("/", ".")
        with self.reporting(file):
            return importlib.import_module(name)
        return None

    def declared(self, file: str, kind: type[T]) -> T | None:
        """The file's `agent = Agent(...)`, or the like. None means that a fault was reported."""
        module, name = self.load(file), kind.__name__.lower()
        if isinstance(value := getattr(module, name, None), kind):
            return value
        if module:
            self.snapshot.report.error(file, 1, f"must define `{name} = {kind.__name__}(...)`")
        return None

    def is_first_use(self, declared: object) -> bool:
        """False if an earlier file has declared the same, which this one has then imported."""
        if declared in self._used:
            return False
        self._used.append(declared)
        return True

    @contextmanager
    def reporting(self, file: str, line: int = 1) -> Iterator[None]:
        """Report an exception at its deepest line in the agent, or else at the place given."""
        try:
            yield
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            file = self.snapshot.real(file)
            places = [(f.f_code.co_filename, n) for f, n in traceback.walk_tb(error.__traceback__)]
            if isinstance(error, SyntaxError) and error.filename:
                places.append((error.filename, error.lineno or 1))
            for path, number in places:
                name = path.removeprefix(f"{self.snapshot.root}/")
                if name in self._whole.files:
                    file, line = name, number
                elif self._is_of_django_project(Path(path)):
                    file, line = os.path.relpath(path, self.snapshot.root), number
            if isinstance(error, ValidationError) and file in self._whole.files:
                report_invalid(self._whole, error, file, line)
            else:
                self._whole.report.error(file, line, self._describe_error(error))

    def _is_of_django_project(self, path: Path) -> bool:
        """A project often holds its virtual environment, and may hold the server's."""
        inside = bool(self.django_folder and path.is_relative_to(self.django_folder))
        return inside and "site-packages" not in path.parts and not path.is_relative_to(_OURS)

    def _is_beside_manage_py(self, error: BaseException) -> bool:
        """Whether a missing module is a package of a Django project that holds the agent."""
        if not (isinstance(error, ModuleNotFoundError) and error.name):
            return False
        if error.name in ("agent", "lib", "tools"):
            return False
        folders = (self.snapshot.root, *self.snapshot.root.parents)
        return any(
            os.path.isfile(each / "manage.py") and os.path.isdir(each / error.name)  # noqa: PTH112, PTH113
            for each in folders
        )

    def _describe_error(self, error: BaseException) -> str:
        if isinstance(error, SyntaxError) and _NOT_UTF_8.search(str(error.msg)):
            return f"is not UTF-8 text; {ADVICE}"
        if isinstance(error, SyntaxError):
            return f"{type(error).__name__}: {error.msg}"
        message = summarise(error).replace(self.package, "agent")
        if not self.django_folder and (_needs_django(error) or self._is_beside_manage_py(error)):
            return (
                f"{message.partition('. ')[0].rstrip('.')}; name the project with "
                "Agent(django=Django(...)), and import its models in any file but agent.py"
            )
        if isinstance(error, ModuleNotFoundError) and error.name:
            top = error.name.partition(".")[0]
            if top in ("agent", "lib", "tools"):
                return f"{message}; import the agent's own files relatively: from ..lib.x import y"
            if top != self.package:
                return f"{message}; {INSTALL_ADVICE}"
        elif isinstance(error, ImportError) and (wanted := re.search(r"name '(\w+)'", message)):
            match = nearest(wanted[1], dir(sys.modules.get(error.name or "")))
            if match and match != wanted[1]:
                return f"{message.partition(' (')[0]}; did you mean {match!r}?"
        return message


def _needs_django(error: BaseException) -> bool:
    """By name, because Django is not imported here."""
    return type(error).__name__ == "AppRegistryNotReady" or (
        type(error).__name__ == "ImproperlyConfigured" and "DJANGO_SETTINGS_MODULE" in str(error)
    )


def report_invalid(snapshot: Snapshot, invalid: ValidationError, file: str, line: int) -> None:
    """Report each refused field at the first line, from `line` on, that sets it."""
    lines = decode_text(snapshot.files[file], "replace").split("\n")
    for error in invalid.errors():
        found = line
        for key in error["loc"]:
            sets_key = re.compile(rf"(?<![\w-]){re.escape(str(key))}[\"']?\s*[=\].]")
            later = enumerate(lines[found - 1 :], found)
            if isinstance(key, str):
                found = next((n for n, text in later if sets_key.search(text.split("#")[0])), found)
        snapshot.report.error(file, found, explain(error))
