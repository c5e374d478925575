"""Background work on django-q2. The server starts a cluster only while there is some."""

import json
import os
import pydoc
from collections.abc import Callable
from typing import Any

from django.db import transaction
from django.dispatch import Signal

from agentserve.jobs import queue_names

DEFAULT_TIMEOUT = 600
LONGEST_TIMEOUT = 24 * 3600
NODE_URL = "_AGENTSERVE_NODE_URL"


queued = Signal()
"""Sent once a job is committed. Another process's supervisor finds it at its next look."""


def enqueue(
    function: Callable[..., object], *args: Any, timeout: int = DEFAULT_TIMEOUT, agent: str = ""
) -> str:
    """Queue `function(*args)` as part of the present transaction, and return the job's id.

    The function is a module's own and the arguments are JSON, so that a later release can read
    them. A job that raises or passes `timeout` seconds has failed for good. One that is cut off
    by a crash or a shutdown starts again, so it must be safe to repeat. This uses the database:
    call it from a thread, not from the event loop.

    A job that runs an agent's code names the `agent`, so that a node limited to others leaves it.
    """
    from django_q.brokers.orm import ORM
    from django_q.tasks import async_task

    if not (isinstance(timeout, int) and 0 < timeout <= LONGEST_TIMEOUT):
        raise ValueError(f"timeout is a whole number of seconds, from 1 to {LONGEST_TIMEOUT}.")
    route = queue_names.of_agent(agent) if agent else queue_names.ANYONE
    plain = json.loads(json.dumps(args, allow_nan=False))
    job_id: str = async_task(name_of(function), *plain, timeout=timeout, broker=ORM(route))
    transaction.on_commit(lambda: queued.send(None))
    return job_id


def node_url() -> str:
    """In a job: the address of the server whose cluster runs it, with no proxy in between."""
    return os.environ[NODE_URL]


def name_of(function: Callable[..., object]) -> str:
    name = f"{function.__module__}.{getattr(function, '__qualname__', '')}"
    if function.__module__ == "__main__" or pydoc.locate(name) is not function:
        raise ValueError(f"A worker cannot import {function!r}. Give a module's own function.")
    return name
