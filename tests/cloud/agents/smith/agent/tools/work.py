import os
import time
from pathlib import Path

from agentserve import tool


@tool
def work(gate: str):
    """Say which process this is, and wait for a gate. Being cancelled does not end it."""
    folder = Path(os.environ["SHOP_DIR"])
    (folder / f"pid-{gate}").write_text(f"{os.getpid()}\n")
    while not (folder / f"gate-{gate}").exists():
        time.sleep(0.02)
    return os.getpid()
