from agentserve import Agent, Limits

agent = Agent(limits=Limits(memory_mb=1500))
