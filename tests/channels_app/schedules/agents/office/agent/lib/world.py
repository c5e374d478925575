"""The test's ledger, and its hand on the clock that schedules go by."""

import json
import os
import sys
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

FOLDER = Path(os.environ["SHOP_DIR"])
CLOCK = Path(os.environ["OFFICE_CLOCK"])


def record(about, **entry):
    with (FOLDER / "ledger").open("a") as ledger:
        ledger.write(json.dumps({"about": about, **entry}) + "\n")


# Leases and turns keep the real time.
_clock = SimpleNamespace(now=lambda: datetime.fromisoformat(CLOCK.read_text()))
for name in ("django_q.scheduler", "agentserve.jobs.schedules", "channels_app.schedules.actions"):
    sys.modules[name].timezone = _clock
