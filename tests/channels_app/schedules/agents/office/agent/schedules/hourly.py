from agentserve import schedule

from ..lib.world import record


@schedule("30 * * * *", timezone="Europe/Berlin")
def hourly(ctx):
    record("hourly", slot=ctx.slot and f"{ctx.slot:%m-%d %H:%M%z}")
