"""A skill in the agent form. It becomes a SKILL.md."""

from pydantic import Field, ValidationInfo, field_validator

from agentserve.deployments.form.text import FileName, Typed
from agentserve.loader.declarations.skills import MAX_DESCRIPTION_CHARS
from agentserve.sdk.options import Options


class SkillForm(Options):
    name: FileName
    description: Typed = Field(max_length=MAX_DESCRIPTION_CHARS)
    instructions: Typed = Field(max_length=1_000_000)

    @field_validator("description", "instructions")
    @classmethod
    def _check_text(cls, value: str, info: ValidationInfo) -> str:
        if info.field_name == "description":
            value = " ".join(value.split())
        if not value:
            raise ValueError("write when to use the skill, and what to do")
        return value

    def text(self) -> str:
        from frontmatter import Post, dumps

        post = Post(self.instructions, name=self.name, description=self.description)
        return dumps(post, sort_keys=False, width=2 * MAX_DESCRIPTION_CHARS) + "\n"
