"""The program that reads one file, and prints what came of it."""

import json
import math
import resource
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType


def main() -> None:
    asked = json.load(sys.stdin)
    sys.path[:] = asked["import_path"]
    # The package's own `__init__` imports the whole SDK, which takes longer than most files do.
    package = sys.modules["agentserve"] = ModuleType("agentserve")
    package.__path__ = [str(Path(__file__).parent.parent)]
    # openpyxl imports numpy where it is installed, whose threads would use up the memory limit.
    sys.modules["numpy"] = None  # type: ignore[assignment]

    from agentserve.documents.encoding import encode
    from agentserve.documents.formats.detection import read
    from agentserve.documents.types import MAX_MEMORY_MB, Unreadable

    limits = {
        resource.RLIMIT_AS: MAX_MEMORY_MB * 2**20,
        # The server keeps the time. This ends a reader whose server has died.
        resource.RLIMIT_CPU: math.ceil(asked["seconds"]) + 5,
        resource.RLIMIT_CORE: 0,
    }
    for kind, most in limits.items():
        with suppress(ValueError):  # A lower limit is in force, or macOS has no such limit.
            resource.setrlimit(kind, (most, most))
    try:
        encoded = encode(read(Path(sys.argv[1]), asked["name"], asked["media_type"]))
    except Unreadable as error:
        encoded = encode(error)
    sys.stdout.buffer.write(encoded)


if __name__ == "__main__":
    main()
