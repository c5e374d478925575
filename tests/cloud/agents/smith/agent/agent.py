import os

from agentserve import Agent, Cloud, Repo

agent = Agent(
    runtime="cloud",
    cloud=Cloud(repos=[Repo(os.environ["FORGE_REPO"], "main")], env={"STAGE": "ci"}),
    tools=["read", "edit", "shell", "task"],
    sandbox=os.environ["FORGE_SANDBOX"] == "1",
)
