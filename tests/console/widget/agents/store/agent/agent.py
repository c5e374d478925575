import os

from agentserve import Agent, Model, Price, Users

agent = Agent(
    model=Model("chat:scripted", price=Price(input=1, output=1)),
    users=Users(visitors=True),
    origins=[os.environ["SITE_ORIGIN"]],
    tools=["ask"],
)
