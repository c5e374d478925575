import asyncio

from agentserve import schedule


@schedule("0 0 29 2 *", timeout=0.01)
async def stuck(ctx):
    await asyncio.Event().wait()
