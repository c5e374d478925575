from agentserve import Agent, Limits

agent = Agent(
    name="Knowledge base",
    description="Keeps what a team tells it as Markdown pages, and answers from them.",
    tools=[],
    limits=Limits(steps=20, seconds=600),
)
