from agentserve import Context, tool


@tool(dry_run_safe=True)
def nudge(ctx: Context, message: str, session: str | None = None) -> str:
    """Come back to a conversation in an hour."""
    reminders = ctx.sync.reminders
    return (reminders.for_session(session) if session else reminders).create(message, after=3600).id
