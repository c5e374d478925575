"""The parts of Linear's webhooks that the triager reads."""

from typing import Annotated, Any

from pydantic import BaseModel, Discriminator, Field, Tag


class Named(BaseModel):
    name: str


class Issue(BaseModel):
    id: str
    identifier: str
    title: str
    description: str | None = None
    priority_label: str = Field(alias="priorityLabel")
    labels: list[Named] = []


class Comment(BaseModel):
    id: str
    body: str
    issue_id: str | None = Field(None, alias="issueId")
    parent_id: str | None = Field(None, alias="parentId")
    user: Named | None = None
    bot: Any = Field(None, alias="botActor")


class NewIssue(BaseModel):
    data: Issue


class NewComment(BaseModel):
    data: Comment


class Other(BaseModel):
    type: str
    action: str


def _kind(body: Any) -> str:
    created = isinstance(body, dict) and body.get("action") == "create"
    return body["type"] if created and body.get("type") in ("Issue", "Comment") else "Other"


Webhook = Annotated[
    Annotated[NewIssue, Tag("Issue")]
    | Annotated[NewComment, Tag("Comment")]
    | Annotated[Other, Tag("Other")],
    Discriminator(_kind),
]
