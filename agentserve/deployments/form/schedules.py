"""A schedule in the agent form. It becomes a Markdown file."""

from typing import Annotated

from pydantic import BeforeValidator, field_validator

from agentserve.deployments.form.text import FileName, Task
from agentserve.sdk.options import Options
from agentserve.sdk.validation.cron import Cron, Zone


class ScheduleForm(Options):
    name: FileName
    cron: Cron
    timezone: Annotated[Zone, BeforeValidator(lambda v: str(v or "").strip() or "UTC")] = "UTC"
    prompt: Task

    @field_validator("name")
    @classmethod
    def _check_name(cls, value: str) -> str:
        if value.lower() == "readme":
            raise ValueError("a file of that name is never read; choose another")
        return value

    def text(self) -> str:
        from frontmatter import Post, dumps

        return dumps(Post(self.prompt, cron=self.cron, timezone=self.timezone)) + "\n"
