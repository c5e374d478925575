from pydantic import BaseModel

from agentserve import Channel, ChannelContext, File

channel = Channel()


class Claim(BaseModel):
    text: str
    photos: list[File]


@channel.post("/claim")
async def claim(ctx: ChannelContext, body: Claim):
    sent = await ctx.send(body.text, attachments=body.photos)
    return {"sessionId": sent.session_id}


@channel.get("/totals")
async def totals(ctx: ChannelContext):
    return await ctx.call_tool("make", {"kind": "temporary"})
