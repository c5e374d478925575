import asyncio
import json
import os
from pathlib import Path

from agentserve import Approval, Context, tool


@tool(needs_approval=Approval(wait=False, editable=["cents"]))
async def refund(ctx: Context, order: str, cents: int, gate: str = "") -> dict:
    """Return money."""
    world = Path(os.environ["SHOP_DIR"])
    with (world / "ledger").open("a") as ledger:
        ledger.write(json.dumps({"callId": ctx.call_id, "about": order, "cents": cents}) + "\n")
    while gate and not (world / f"gate-{gate}").exists():  # noqa: ASYNC110 (the test opens it)
        await asyncio.sleep(0.01)
    who = {"sender": ctx.session.sender, "memory": await ctx.kv.get("name"), **ctx.state}
    return {"cents": cents, "by": ctx.approval.by, **who}
