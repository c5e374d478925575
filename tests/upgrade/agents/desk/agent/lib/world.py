"""The outside world: a ledger of what really happened, and gates that the test opens."""

import json
import os
from pathlib import Path


def record(tool, about):
    with Path(os.environ["SHOP_DIR"], "ledger").open("a") as ledger:
        ledger.write(json.dumps({"tool": tool, "about": about}) + "\n")


def is_open(gate):
    return Path(os.environ["SHOP_DIR"], f"gate-{gate}").exists()
