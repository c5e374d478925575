from pydantic import BaseModel

from agentserve import Channel

from ..lib.world import record

channel = Channel()


class Ticket(BaseModel):
    id: str
    message: str


@channel.post("/ticket")
async def ticket(ctx, body: Ticket):
    """Answer a ticket."""
    sent = await ctx.send(body.message, key=body.id, state={"ticket": body.id})
    return {"sessionId": sent.session_id}


@channel.on("turn.completed")
def reply(ctx, event):
    record(ctx.state["ticket"], answer=event.data.result)
