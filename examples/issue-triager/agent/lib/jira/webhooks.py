"""The parts of Jira's webhooks that the triager reads."""

from typing import Annotated, Any

from pydantic import BaseModel, Discriminator, Field, Tag

from .documents import Document


class Named(BaseModel):
    name: str


class Account(BaseModel):
    id: str = Field(alias="accountId")
    name: str = Field("Someone", alias="displayName")
    type: str = Field("atlassian", alias="accountType")


class Fields(BaseModel):
    summary: str
    description: str | Document | None = None
    priority: Named | None = None
    labels: list[str] = []
    reporter: Account | None = None


class Issue(BaseModel):
    id: str = Field(pattern=r"^[0-9]+$")
    key: str
    fields: Fields


class Comment(BaseModel):
    id: str
    body: str | Document
    author: Account | None = None
    visibility: dict[str, Any] | None = None
    public: bool = Field(True, alias="jsdPublic")


class NewIssue(BaseModel):
    issue: Issue


class NewComment(BaseModel):
    issue: Issue
    comment: Comment


class Other(BaseModel):
    event: str = Field(alias="webhookEvent")


def _kind(body: Any) -> str:
    event = body.get("webhookEvent") if isinstance(body, dict) else None
    return str(event) if event in ("jira:issue_created", "comment_created") else "other"


Webhook = Annotated[
    Annotated[NewIssue, Tag("jira:issue_created")]
    | Annotated[NewComment, Tag("comment_created")]
    | Annotated[Other, Tag("other")],
    Discriminator(_kind),
]
