from agentserve import Trial, case


@case(tags=["smoke"])
async def test(t: Trial):
    await t.send("What is in order 1?")
    t.called_tool("look_up", input={"number": 1})
    assert t.tool_calls[0].output == "tea"
    await t.judge("It names the item.")
