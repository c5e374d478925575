from agentserve import schedule

from ..lib.world import record


@schedule("30 2 * * *", timezone="Europe/Berlin")
def night(ctx):
    record("night", slot=ctx.slot and f"{ctx.slot:%m-%d %H:%M%z}")
