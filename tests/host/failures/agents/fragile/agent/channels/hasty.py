from agentserve import Channel, ChannelContext

from ..lib.steps import run

channel = Channel(auth=lambda request: True, timeout=1)


def later(ctx):
    run(["hang on"])


@channel.post("/defer")
async def defer(ctx: ChannelContext):
    await ctx.defer(later)
