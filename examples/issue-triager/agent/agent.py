from agentserve import Agent, Limits

agent = Agent(
    name="Issue triager",
    description="Triages new Linear and Jira issues, and answers replies to its comment.",
    tools=[],
    limits=Limits(steps=6),
    secrets=["LINEAR_API_KEY", "JIRA_EMAIL", "JIRA_API_TOKEN"],
)
