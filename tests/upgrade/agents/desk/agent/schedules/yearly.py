from agentserve import ScheduleContext, schedule

from ..lib import world


@schedule("@yearly")
def yearly(ctx: ScheduleContext):
    world.record("schedule", f"yearly, {'on time' if ctx.slot else 'by hand'}")
