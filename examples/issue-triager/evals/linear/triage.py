from agentserve import Trial, case, includes


@case(tags=["smoke"])
async def outage(t: Trial) -> None:
    """An outage is urgent."""
    await t.deliver("linear", "fixtures/linear/outage.json")
    t.succeeded()
    t.called_tool("set_priority", input={"priority": "urgent"}, status="completed", count=1)
    t.check(t.reply, includes("urgent", ignore_case=True))


@case(tags=["smoke"])
async def vague(t: Trial) -> None:
    """It asks before it judges, and the answer reaches the same conversation."""
    asked = await t.deliver("linear", "fixtures/linear/vague.json")
    asked.not_called_tool("set_priority")
    t.check(asked.reply, includes("?"))
    conversation = t.session_id

    answered = await t.deliver("linear", "fixtures/linear/reply.json")
    answered.succeeded()
    answered.called_tool("set_priority", input={"priority": "medium"})
    assert t.session_id == conversation
