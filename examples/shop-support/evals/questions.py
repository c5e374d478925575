from agentserve import Trial, case, includes


@case(tags=["smoke"])
async def order(t: Trial) -> None:
    """It answers from the customer's own order."""
    await t.send("What is the tracking number of my order 1002?", user="1")
    t.called_tool("my_orders", status="completed")
    t.check(t.reply, includes("TRK-5821"))


@case(tags=["smoke"])
async def policy(t: Trial) -> None:
    """It answers from a policy, and cites it."""
    await t.send("How many days do I have to return an item?", user="1")
    t.check(t.reply, includes("45"))
    t.cited("returns.md")
