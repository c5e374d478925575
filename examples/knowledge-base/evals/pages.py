from agentserve import Trial, case, includes

TOLD = "The billing service runs on PostgreSQL 15."
# A dry run's pages are seen only by its own session, so each case is one conversation.
ASKED = "Check the pages: which database does billing use?"


@case(tags=["smoke"])
async def remembers(t: Trial) -> None:
    """What it is told goes on a page, which a later answer cites."""
    await t.send(TOLD)
    t.called_tool("remember", input={"kind": "systems"}, status="completed")
    await t.send(ASKED)
    t.check(t.reply, includes("15"))
    t.cited(includes("systems/"), text=includes("PostgreSQL 15"))


@case
async def corrects(t: Trial) -> None:
    """A correction replaces the fact, and does not stand beside it."""
    await t.send(TOLD)
    await t.send("That is wrong. It runs on PostgreSQL 17.")
    t.called_tool("correct", status="completed")
    await t.send(ASKED)
    t.cited(text=includes("PostgreSQL 17"))
    assert not any("15" in each.text for each in t.citations)


@case
async def does_not_know(t: Trial) -> None:
    """With no page on the subject, it cites nothing and saves nothing."""
    await t.send("Who looks after the lighthouse?")
    t.succeeded()
    t.called_tool("search_pages", status="completed")
    t.not_called_tool("remember")
    assert not t.citations
