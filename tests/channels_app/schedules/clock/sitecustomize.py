"""Gives a server's schedules the test's clock. Leases and turns keep the real time."""

import os
import sys
from datetime import datetime
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import SimpleNamespace

MODULES = ("django_q.scheduler", "agentserve.jobs.schedules", "channels_app.schedules.actions")
CLOCK = Path(os.environ["OFFICE_CLOCK"])


class WithClock(SourceFileLoader):
    @classmethod
    def find_spec(cls, name, path, target=None):
        if name not in MODULES:
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module):
        super().exec_module(module)
        module.timezone = SimpleNamespace(now=lambda: datetime.fromisoformat(CLOCK.read_text()))


sys.meta_path.insert(0, WithClock)
