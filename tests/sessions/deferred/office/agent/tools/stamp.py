from agentserve import Approval, Context, tool


@tool(needs_approval=Approval(wait=False))
def stamp(ctx: Context) -> dict:
    """Mark every bill as paid, throw the draft away and write a receipt."""
    bills = {path.name: path.read_text() for path in sorted(ctx.workspace.glob("bills/*"))}
    for name, text in bills.items():
        (ctx.workspace / "bills" / name).write_text(f"{text} paid")
    (ctx.workspace / "draft").unlink()
    (ctx.workspace / "receipt").write_text("Thanks")
    return bills
