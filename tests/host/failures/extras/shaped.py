from pydantic import BaseModel, field_validator

from agentserve import Agent

from .lib.steps import run


class Answer(BaseModel):
    step: str

    @field_validator("step")
    @classmethod
    def take(cls, step):
        run([step])
        return step


agent = Agent(output=Answer)
