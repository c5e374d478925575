from pydantic import BaseModel

from agentserve import Channel, ChannelContext, Response

from ..lib.large import made
from ..lib.steps import run


def admit(request):
    run(filter(None, [request.headers.get("X-Auth-Step")]))
    return True


channel = Channel(auth=admit, timeout=60)


class Asked(BaseModel):
    step: str = ""
    kind: str = ""


def later(ctx, steps):
    run(steps)


@channel.post("/run")
def run_now(query: Asked):
    return run([query.step])


@channel.post("/defer")
async def defer(ctx: ChannelContext, query: Asked):
    step = query.step
    await ctx.defer(later, steps=[step, f"record after-{step.split()[1]}"])


@channel.get("/large")
def large(query: Asked):
    kind = query.kind
    return Response(made(kind), 201) if kind == "text" else made(kind)
