"""Loads an agent in a process of its own. It is run by its path, and so needs no Django.

Standard input holds the order as JSON, because the order holds secrets.
"""

import faulthandler
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from agentserve.loader import LoadError, Problem, Project, load
from agentserve.masking.maskers import MaskedStream


def _misplaced(project: Project) -> list[Problem]:
    """A generation's folder never changes, and goes when the generation does."""
    advice = "a deployed agent needs an absolute path, outside its own files"
    folders = {"cwd": project.agent.cwd, "workspace_dir": project.agent.workspace_dir}
    return [
        Problem("", None, f"{name}: {advice}")
        for name, folder in folders.items()
        if folder and (not folder.is_absolute() or folder.is_relative_to(project.root))
    ]


def _verdict(request: dict[str, Any]) -> dict[str, list[str]]:
    try:
        project = load(Path.cwd(), request["slug"], request["secrets"])
    except LoadError as error:
        problems, warnings, missing = error.problems, error.warnings, []
    else:
        problems, warnings = _misplaced(project), project.warnings
        missing = project.missing_secrets
    return {
        "problems": [str(problem) for problem in problems],
        "warnings": [str(warning) for warning in warnings],
        "missing": missing,
    }


def main() -> None:
    request = json.load(sys.stdin)
    # Only this process learns which of the environment's values the agent declares as secret.
    sys.stdout, sys.stderr = MaskedStream(sys.stdout), MaskedStream(sys.stderr)
    sys.path.append(request["packages"])
    # Just before it is killed, an import that hangs shows where.
    faulthandler.register(signal.SIGALRM, all_threads=False)
    signal.setitimer(signal.ITIMER_REAL, max(request["deadline"] - time.time(), 0.01))
    Path(request["verdict"]).write_text(json.dumps(_verdict(request)))
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # A thread that an import started must not keep the process.


if __name__ == "__main__":
    main()
