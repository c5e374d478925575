"""Decides what this process is: a server by itself, a supervisor, or one of its workers."""

import json
import os

from agentserve.config import StartError, get_config
from agentserve.server import listening
from agentserve.server.workers import wire


def run() -> None:
    config = get_config()
    if not config.dir.is_dir():
        raise StartError(f"{config.dir} is not a folder. Point --dir at an agent or their parent.")
    listening.allow_many_files()
    # Removed, so that a server which this one's tools or jobs start is not taken for a worker.
    assignment = json.loads(os.environ.pop(wire.VARIABLE, "null"))
    if config.workers > 1 and not assignment:
        from agentserve.server.workers import supervisor

        return supervisor.run()
    from agentserve.server import process

    process.run(assignment)
