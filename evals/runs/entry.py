"""Starts `evals.runs.child`. It is run by its path, with the folder of an agent's packages.

Those come first on the import path, as in the agent's host, and one of them may be named `evals`.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path


def _import_ours(name: str) -> None:
    spec = spec_from_file_location(name, Path(__file__).parents[2] / name / "__init__.py")
    assert spec and spec.loader
    sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


if __name__ == "__main__":
    sys.path[:0] = first = sys.argv[1:]
    _import_ours("agentserve")
    _import_ours("evals")

    from agentserve.garbage_collection import collect_rarely

    collect_rarely()

    from evals.runs import child

    if PathFinder.find_spec("evals", first):
        # Once the name is the agent's, nothing more of ours can be imported.
        child.import_runner()
        for name in [name for name in sys.modules if name.partition(".")[0] == "evals"]:
            del sys.modules[name]
    child.main()
