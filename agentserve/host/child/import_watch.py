"""Follows an agent's imports: where one is, and which environment variables they have read."""

import os
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class ImportWatch:
    def __init__(self) -> None:
        self.variables: set[str] = set()
        self._thread = 0

    def run(self, imports: Callable[[], T]) -> T:
        usual: Any = type(os.environ)

        def read(environ: Any, name: str) -> Any:
            self.variables.add(str(name))
            return usual.__getitem__(environ, name)

        self._thread = threading.get_ident()
        # The object stays the same, so that `from os import environ` is covered too.
        os.environ.__class__ = type(usual.__name__, (usual,), {"__getitem__": read})
        try:
            return imports()
        finally:
            os.environ.__class__ = usual

    def place(self, root: Path) -> str:
        """The innermost line of the latest import that is in a file under `root`."""
        innermost = sys._current_frames().get(self._thread)
        for frame, line in traceback.walk_stack(innermost) if innermost else ():
            if (file := Path(frame.f_code.co_filename)).is_relative_to(root):
                return f"{file.relative_to(root)}:{line}"
        return ""
