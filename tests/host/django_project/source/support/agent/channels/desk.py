from shop.models import Order

from agentserve import Channel, ChannelContext

channel = Channel()


@channel.post("/orders/{item}")
async def order(ctx: ChannelContext, item: str):
    """Order an item three times."""
    await Order.objects.acreate(item=f"{item} by route")
    await ctx.defer(later, item=item)
    await ctx.send("Hello.", state={"item": item})


def later(ctx: ChannelContext, item: str):
    Order.objects.create(item=f"{item} by deferred work")


@channel.on("turn.completed")
def done(ctx: ChannelContext, event):
    Order.objects.create(item=f"{ctx.state['item']} by handler")
