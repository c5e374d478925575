from agentserve import hook

from ..lib.world import record


@hook("session.completed")
def results(ctx, event):
    record(ctx.session.principal, slot="answered")
