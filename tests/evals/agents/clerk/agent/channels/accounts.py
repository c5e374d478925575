from pydantic import BaseModel

from agentserve import Channel, ChannelContext

channel = Channel()


class Request(BaseModel):
    customer: str
    message: str


@channel.post("/request")
async def request(ctx: ChannelContext, body: Request):
    """Talk on behalf of a customer."""
    await ctx.send(body.message, key="desk", state={"customer": body.customer})
