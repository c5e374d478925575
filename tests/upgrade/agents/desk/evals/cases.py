import asyncio

from agentserve import Trial, case

from ..agent.lib import world


@case()
async def greets(t: Trial):
    await t.send("Hello")
    t.succeeded()


@case()
async def holds_the_worker(t: Trial):
    world.record("eval", "holds the worker")
    await asyncio.Event().wait()
