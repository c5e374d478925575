"""Reads one file in a child process, so that a hostile one can take down nothing else."""

import json
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

from agentserve.documents.encoding import decode
from agentserve.documents.types import MAX_SECONDS, Document, Picture, Unreadable

logger = logging.getLogger("agentserve.documents")

_CHILD = Path(__file__).with_name("child.py")


def read_file(
    path: Path, name: str, media_type: str = "", *, seconds: float = MAX_SECONDS
) -> Picture | Document:
    """Return a file's picture or its text, or raise `Unreadable`. This blocks.

    The content decides the format. `name` and `media_type` only tell kinds of text apart.
    """
    # The server's environment holds its secrets, so the child gets only what Python needs.
    env = {key: os.environ[key] for key in ("LD_LIBRARY_PATH", "PYTHONHOME") if key in os.environ}
    command = [sys.executable, "-P", str(_CHILD), str(path.absolute())]
    asked = {"name": name, "media_type": media_type, "seconds": seconds, "import_path": sys.path}
    try:
        child = subprocess.run(
            command,
            input=json.dumps(asked).encode(),
            capture_output=True,
            timeout=seconds,
            env=env,
            start_new_session=True,  # Ctrl-C at the server's terminal says nothing of the file.
        )
    except subprocess.TimeoutExpired:
        fault = f"takes more than {seconds:g} seconds to read. Send a smaller part of it."
        raise Unreadable("too_large", fault, name) from None
    if child.returncode in (-signal.SIGTERM, -signal.SIGKILL):
        raise Unreadable("broken", "was still being read when its reader was stopped.", name)
    if child.returncode:
        errors = child.stderr[-2000:].decode(errors="replace")
        logger.warning("A file's reader ended with status %s. %s", child.returncode, errors)
        raise Unreadable("broken", "is damaged or too complex to read. Save it again.", name)
    return decode(child.stdout, name)
