"""The test's ledger."""

import json
import os
from pathlib import Path

FOLDER = Path(os.environ["SHOP_DIR"])


def record(about, **entry):
    with (FOLDER / "ledger").open("a") as ledger:
        ledger.write(json.dumps({"about": about, **entry}) + "\n")
