from agentserve import schedule

from ..lib.steps import run


@schedule("0 0 29 2 *")
def yearly(ctx):
    run(["crash_once schedule", "record after-schedule"])
