import json
import os
from pathlib import Path


def record(tool: str, order: str) -> dict:
    with (Path(os.environ["SHOP_DIR"]) / "ledger").open("a") as ledger:
        ledger.write(json.dumps({"tool": tool, "about": order}) + "\n")
    return {"done": f"{tool} {order}"}
