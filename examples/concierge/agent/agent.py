from agentserve import Agent, Limits

agent = Agent(
    name="Concierge",
    description="Answers guests from the house guide, asks specialists, and takes messages.",
    tools=[],
    limits=Limits(steps=10),
)
