from agentserve import ScheduleContext, schedule

from ..lib import world


@schedule("@yearly")
def paused(ctx: ScheduleContext):
    world.record("schedule", f"paused, {'on time' if ctx.slot else 'by hand'}")
