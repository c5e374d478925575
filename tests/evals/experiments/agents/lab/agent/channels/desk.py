from agentserve import Channel, ChannelContext

channel = Channel()


@channel.post("/")
async def write(ctx: ChannelContext, body: dict):
    sent = await ctx.send(body["text"], principal=body["who"], state={"plan": body["plan"]})
    return {"sessionId": sent.session_id, "continuationToken": None}
