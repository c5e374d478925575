from pydantic import BaseModel

from agentserve import Channel, ChannelContext, RetryLater, hmac_auth

from ..lib import world

channel = Channel(auth=hmac_auth(secret="TICKETS_SECRET"), delivery_id="X-Delivery")


class Ticket(BaseModel):
    id: str
    message: str


def _needs_gate(name):
    if name.startswith("late") and not world.is_open("upgraded"):
        raise RetryLater("The ticket system is down.", after=3000)


@channel.post("/ticket")
async def ticket(ctx: ChannelContext, body: Ticket):
    await ctx.send(body.message, key=body.id, state={"id": body.id})
    await ctx.defer(archive, name=body.id)


@channel.post("/note")
async def note(ctx: ChannelContext, body: Ticket):
    _needs_gate(body.id)
    world.record("note", body.message)


async def archive(ctx: ChannelContext, name: str):
    _needs_gate(name)
    world.record("archive", name)


@channel.on("turn.completed")
async def reply(ctx: ChannelContext, event):
    _needs_gate(ctx.state["id"])
    world.record("reply", ctx.state["id"])
