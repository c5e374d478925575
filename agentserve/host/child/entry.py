"""Starts a host. It is run by its path, so that the interpreter need not have agentserve installed.

Its arguments are the socket's descriptor, and the folders that come first on the import path.
After `--fork-server`, the descriptor is that of the socket on which hosts are asked for.
"""

import gc
import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path


class _BorrowedModules:
    """Finds, among the server's packages, those of the SDK's that another interpreter lacks."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def _import_sdk() -> None:
    if borrowed := os.environ.get("AGENTSERVE_BORROWED_MODULES"):
        sys.meta_path.append(_BorrowedModules(json.loads(borrowed)))
    # Always the server's own, whichever version the agent's packages hold.
    spec = spec_from_file_location("agentserve", Path(__file__).parents[2] / "__init__.py")
    assert spec and spec.loader
    sys.modules["agentserve"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["agentserve"])


if __name__ == "__mp_main__":  # `multiprocessing` runs this file in each worker that it spawns.
    _import_sdk()
    from agentserve.host.child.spawned_workers import make_agent_importable

    make_agent_importable()

if __name__ == "__main__":
    gc.disable()  # Importing makes many objects and hardly any garbage.
    forks = sys.argv[1] == "--fork-server"
    descriptor, *first = sys.argv[1 + forks :]
    sys.path[:0] = first
    _import_sdk()

    from agentserve.host.child.main import main

    gc.freeze()
    gc.enable()
    if forks:
        from agentserve.host.child import fork_server

        main(fork_server.serve(int(descriptor)))
    main(int(descriptor))
