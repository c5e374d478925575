from agentserve import Agent

agent = Agent(tools=["ask", "task"], origins=["https://store.example"])
