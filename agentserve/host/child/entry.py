"""Starts a host. It is run by its path, so that the interpreter need not have agentserve installed.

Its arguments are the socket's descriptor, and the folders that come first on the import path.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

if __name__ == "__main__":
    descriptor, *first = sys.argv[1:]
    sys.path[:0] = first
    # Always the server's own, whichever version the agent's packages hold.
    spec = spec_from_file_location("agentserve", Path(__file__).parents[2] / "__init__.py")
    assert spec and spec.loader
    sys.modules["agentserve"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["agentserve"])

    from agentserve.host.child.main import main

    main(int(descriptor))
