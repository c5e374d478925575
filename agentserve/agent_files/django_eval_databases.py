"""Gives a Django project new databases for one run of evals, as Django's test runner does."""

import fcntl
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from django.core.management import call_command
from django.db import connections
from django.test.utils import setup_databases


def use_eval_databases(scratch: Path, project: Path, fixtures: Sequence[str]) -> None:
    """Point this process at the run's databases. The first process of the run makes them."""
    folder = scratch / f"django-{hashlib.sha256(os.fsencode(project)).hexdigest()[:16]}"
    folder.mkdir(exist_ok=True)
    for number, connection in enumerate(connections.all()):
        settings = connection.settings_dict
        # Not the test runner's names, so that the project's own tests may run meanwhile.
        on_disk = connection.vendor == "sqlite"
        name = str(folder / f"{number}.sqlite3") if on_disk else f"eval_{settings['NAME']}"
        settings["TEST"] = settings["TEST"] | {"NAME": name}
    # A process may be replaced in mid-run, and several agents may share one project.
    with (folder / "loaded").open("a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        loaded = record.read().splitlines()
        setup_databases(verbosity=0, interactive=False, keepdb=bool(loaded), serialized_aliases=())
        if new := [each for each in fixtures if each not in loaded]:
            call_command("loaddata", *new, verbosity=0)
        print(*new, sep="\n", file=record)
    connections.close_all()
