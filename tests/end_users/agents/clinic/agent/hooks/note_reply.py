from agentserve import hook


@hook("turn.completed")
async def note_reply(ctx, event):
    ctx.log.info("Replied %s", event.data.result)
