from agentserve import Agent, Model, Price, Users

agent = Agent(
    model=Model("chat:scripted", price=Price(input=0.01, output=0.01)),
    tools=["ask", "task", "shell"],
    sandbox=False,
    secrets=["STUDIO_KEY"],
    users=Users(visitors=True),
    origins=["https://studio.example"],
)
