from agentserve import Channel, ChannelContext

channel = Channel()


@channel.post("/send")
async def send(ctx: ChannelContext, body: dict):
    """Send whatever the caller says, as a route that trusts its callers may."""
    sent = await ctx.send(**body)
    return {"sessionId": sent.session_id}
