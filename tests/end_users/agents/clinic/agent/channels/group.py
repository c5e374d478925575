from agentserve import Channel, ChannelContext

channel = Channel(auth=lambda request: request.headers.get("X-From"))


@channel.post("/say")
async def say(ctx: ChannelContext, body: dict):
    ctx.log.info("Heard %s", body["text"])
    turn = await ctx.send(body["text"], key=body["room"])
    return {"sessionId": turn.session_id}
