from typing import Literal

from pydantic import BaseModel

from agentserve import Agent


class Verdict(BaseModel):
    conclusion: Literal["success", "failure"]


agent = Agent(tools=[], output=Verdict)
