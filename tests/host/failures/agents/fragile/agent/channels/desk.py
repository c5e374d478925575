from agentserve import Channel, ChannelContext, Response

from ..lib.large import made
from ..lib.steps import run


def admit(request):
    run(filter(None, [request.headers.get("X-Auth-Step")]))
    return True


channel = Channel(auth=admit, timeout=60)


def later(ctx, steps):
    run(steps)


@channel.post("/run")
def run_now(step: str):
    return run([step])


@channel.post("/defer")
async def defer(ctx: ChannelContext, step: str):
    await ctx.defer(later, steps=[step, f"record after-{step.split()[1]}"])


@channel.get("/large")
def large(kind: str):
    return Response(made(kind), 201) if kind == "text" else made(kind)
