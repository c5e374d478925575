from agentserve import hook


@hook("turn.completed")
async def last_turn(ctx, event):
    if ctx.user and ctx.user.claims.get("hooked"):
        await ctx.kv.set("memory/hook", f"{ctx.user.id} {ctx.user.name}")
