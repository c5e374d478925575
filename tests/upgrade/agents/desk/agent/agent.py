from agentserve import Agent

agent = Agent(tools=["read", "memory"], secrets=["DESK_KEY", "SHARED_KEY"])
