import os
import time
from pathlib import Path

from agentserve import Context, tool


@tool(effect="write")
def jot(ctx: Context, text: str, gate: str = "") -> str:
    """Write to the log and the workspace, once a file with the gate's name exists."""
    folder, workspace = Path(os.environ["SHOP_DIR"]), ctx.workspace
    if gate:
        (folder / f"reached-{gate}").touch()
        while not (folder / f"gate-{gate}").exists():
            time.sleep(0.02)
    workspace.mkdir(parents=True, exist_ok=True)
    (workspace / "..\\jotted: one").write_text(text)
    print(text)
    (folder / f"passed-{gate}").touch()
    return "Jotted."
