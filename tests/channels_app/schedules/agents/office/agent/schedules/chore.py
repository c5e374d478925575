import asyncio

from agentserve import GiveUp, Skip, schedule

from ..lib.world import FOLDER, record


def help_out(ctx):
    raise GiveUp("No helper came.")


@schedule("0 0 29 2 *", timeout=60)
async def chore(ctx):
    """Do what the test has written down."""
    order = (FOLDER / "chore").read_text()
    record(order, attempt=ctx.delivery.attempt, slot=ctx.slot)
    match order:
        case "fail":
            raise ValueError("<i>No</i> paper")
        case "skip":
            raise Skip("Nothing to do.")
        case "diary":
            await (await ctx.send("Dear diary.", key="diary")).wait()
        case "blot" | "log":
            await (await ctx.send("FAIL." if order == "blot" else "Fine.", key="log")).wait()
        case "delegate":
            await ctx.defer(help_out)
        case "linger":
            await (await ctx.send("Sent once.")).wait()
            record("lingering")
            if ctx.delivery.attempt == 1:
                await asyncio.Event().wait()
