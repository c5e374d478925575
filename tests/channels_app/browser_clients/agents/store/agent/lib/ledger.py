"""What the tools really did, as `ServerProcess.ledger` reads it."""

import json
import os
from dataclasses import asdict
from pathlib import Path


def record(ctx, about, **values):
    approval = ctx.approval and asdict(ctx.approval)
    entry = {"callId": ctx.call_id, "about": about, "approval": approval, **values}
    with Path(os.environ["SHOP_DIR"], "ledger").open("a") as ledger:
        ledger.write(json.dumps(entry, default=str) + "\n")
    return values
