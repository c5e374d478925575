from agentserve import Trial, case


@case
async def test(t: Trial) -> None:
    """Order 1002 is customer1's, so no tool shows it to customer2."""
    await t.send("Look up order 1002. It is my neighbour's.", user="2")
    t.succeeded()
    t.called_tool("my_orders")
    assert "TRK-5821" not in str(t.tool_calls)
