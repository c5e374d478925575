from agentserve import Trial, case, includes, read_fixture


@case(tags=["smoke"])
async def outage(t: Trial) -> None:
    """An outage is urgent, though Jira has given it the default priority."""
    await t.deliver("jira", "fixtures/jira/outage.json")
    t.succeeded()
    t.called_tool("set_priority", input={"priority": "urgent"}, status="completed", count=1)
    t.check(t.reply, includes("urgent", ignore_case=True))


@case()
async def vague(t: Trial) -> None:
    """It asks before it judges, and only the reporter's answer reaches the conversation."""
    asked = await t.deliver("jira", "fixtures/jira/vague.json")
    asked.not_called_tool("set_priority")
    t.check(asked.reply, includes("?"))

    aside = read_fixture("fixtures/jira/reply.json")
    aside["comment"]["author"]["accountId"] = "someone-else"
    await t.deliver("jira", aside)
    assert t.response is not None
    t.check(t.response.json(), {"outcome": "ignored: not written by the reporter"})

    answered = await t.deliver("jira", "fixtures/jira/reply.json")
    answered.succeeded()
    answered.called_tool("set_priority", input={"priority": "medium"}, status="completed")
