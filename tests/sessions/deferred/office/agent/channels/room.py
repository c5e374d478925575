import json
import os
from pathlib import Path
from typing import Any

from agentserve import Channel, ChannelContext

channel = Channel(auth=lambda request: request.headers["X-Name"])


@channel.post("/say")
async def say(ctx: ChannelContext, body: dict[str, Any]):
    await ctx.kv.set("name", ctx.principal)
    await ctx.send(body.pop("text"), **body)


@channel.on("turn.completed")
def post_reply(ctx: ChannelContext, event):
    posted = {"about": ctx.state["room"], "to": ctx.principal, "text": event.data.result}
    with Path(os.environ["SHOP_DIR"], "ledger").open("a") as ledger:
        ledger.write(json.dumps(posted) + "\n")
