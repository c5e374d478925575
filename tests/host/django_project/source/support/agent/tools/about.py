import importlib.util
import os
import sys

import django
from shop import models

import evals
import sessions
from agentserve import tool


@tool(effect="read")
def about() -> dict:
    """Describe this process."""
    return {
        "pid": os.getpid(),
        "prefix": sys.prefix,
        "django": django.__version__,
        "edition": models.EDITION,
        "owners": [evals.OWNER, sessions.OWNER],
        "opened": len(models.CONNECTIONS),
        "open": sum(each.connection is not None for each in models.CONNECTIONS),
        "hasDaphne": bool(importlib.util.find_spec("daphne")),
    }
