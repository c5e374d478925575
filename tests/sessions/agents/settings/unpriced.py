from agentserve import Agent, Limits, Model, Price

agent = Agent(
    model=Model("chat:scripted", price=Price(input=3, output=15, cache_read=1)),
    limits=Limits(usd_per_session=1),
)
