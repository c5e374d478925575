import asyncio

from agentserve import Channel, ChannelContext, public

channel = Channel(auth=public(), timeout=2)


@channel.on_start
async def watch(ctx: ChannelContext):
    length = None
    while True:
        if length != (length := len(ctx.secrets.get("DESK_KEY", ""))):
            ctx.log.info("The key has %d letters", length)
        await asyncio.sleep(0.05)


@channel.post("/pause")
async def pause(body: dict):
    breakpoint()
    return body


@channel.post("/unready")
async def unready(ctx: ChannelContext):
    await ctx.mcp.tools("missing")


@channel.post("/impatient")
async def impatient(ctx: ChannelContext):
    turn, seen = await ctx.send("impatient"), []
    try:
        await turn.wait(0.01)
    except TimeoutError as error:
        seen.append(type(error) is TimeoutError)
    try:
        async with asyncio.timeout(0.01):
            await turn.wait()
    except TimeoutError as error:
        seen.append(type(error) is TimeoutError)
    return seen
