from agentserve import Channel

from ..lib import steps

channel = Channel(auth=lambda request: True)


@channel.on_start
def start(ctx):
    if steps.is_open("fatal-start"):
        steps.crash("")
    steps.record("on_start")
