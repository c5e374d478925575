from agentserve import Channel, ChannelContext

channel = Channel(auth=lambda request: request.headers.get("X-From"))


@channel.post("/message")
async def message(ctx: ChannelContext, body: dict):
    turn = await ctx.send(body["text"], principal=body.get("as"))
    return {"sessionId": turn.session_id, "user": ctx.user and ctx.user.id}
