from agentserve import Agent

agent = Agent(name="Shop", description="Looks after orders.", tools=["read", "edit", "ask"])
