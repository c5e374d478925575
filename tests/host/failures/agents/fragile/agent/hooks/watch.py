from agentserve import hook

from ..lib.steps import run


@hook("message.received")
def watch(ctx, event):
    if event.data.text == "hooked":
        run(["crash_once hook", "record after-hook"])
