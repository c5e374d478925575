from pydantic import BaseModel

from agentserve import Agent


class Ticket(BaseModel):
    urgent: bool


agent = Agent(output=Ticket, tools=[])
