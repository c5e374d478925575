from agentserve import Agent

agent = Agent(name="Desk", tools=["ask"])
