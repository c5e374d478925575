from agentserve import hook


@hook("turn.completed")
async def note_reply(ctx, event):
    print(event.data.result)
