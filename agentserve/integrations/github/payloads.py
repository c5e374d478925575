"""Webhook payloads. The fields that most handlers need are typed, and the rest are kept."""

from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from agentserve.integrations.github.access import REPOSITORY

# GitHub sends null for text that nobody wrote.
Prose = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class Payload(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)


class User(Payload):
    login: str
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]")


class Repository(Payload):
    full_name: Annotated[str, Field(pattern=rf"(?a)^{REPOSITORY.pattern}\Z", max_length=140)]
    private: bool = False
    default_branch: str = ""
    html_url: str = ""

    model_config = ConfigDict(regex_engine="python-re")


class Label(Payload):
    name: str


class Branch(Payload):
    sha: str
    ref: str = ""
    repo: dict[str, Any] | None = None


class Thread(Payload):
    number: Annotated[int, Field(gt=0, lt=2**63)]
    title: Prose = ""
    body: Prose = ""
    state: str = "open"
    user: User | None = None
    labels: list[Label] = []
    html_url: str = ""


class Issue(Thread):
    pull_request: dict[str, Any] | None = None
    """Set if the issue is a pull request."""


class PullRequest(Thread):
    """Only a `pull_request` event has the counts."""

    head: Branch
    base: Branch | None = None
    draft: bool = False
    merged: bool | None = None
    additions: int | None = None
    deletions: int | None = None
    changed_files: int | None = None


class Comment(Payload):
    id: int
    body: Prose = ""
    user: User | None = None
    html_url: str = ""
    path: str | None = None
    line: int | None = None
    diff_hunk: str | None = None
    in_reply_to_id: int | None = None


class CiRun(Payload):
    """A check suite, a check run or a workflow run. `pull_requests` leaves out those of forks."""

    id: int
    head_sha: str
    name: Prose = ""
    status: str | None = None
    conclusion: str | None = None
    html_url: str | None = None
    app: dict[str, Any] | None = None
    pull_requests: list[PullRequest] = []


class GitHubEvent(Payload):
    """Any delivery. `event` is its X-GitHub-Event header."""

    event: str
    action: str | None = None
    repository: Repository | None = None
    sender: User | None = None

    @property
    def verb(self) -> str | None:
        """What handlers are chosen by: the action, or a status's state."""
        return self.action

    @property
    def topic(self) -> str:
        """Such as `pull_request.opened`."""
        return f"{self.event}.{self.verb}" if self.verb else self.event

    @property
    def thread(self) -> Thread | None:
        extra = self.model_extra or {}
        found = extra.get("pull_request") or extra.get("issue")
        if not (isinstance(found, dict) and "number" in found):
            return None
        return (PullRequest if "head" in found else Issue).model_validate(found)

    @property
    def head_sha(self) -> str | None:
        return thread.head.sha if isinstance(thread := self.thread, PullRequest) else None


class RepositoryEvent(GitHubEvent):
    repository: Repository
    sender: User


class PullRequestEvent(RepositoryEvent):
    pull_request: PullRequest
    label: Label | None = None

    @property
    def thread(self) -> PullRequest:
        return self.pull_request


class IssueEvent(RepositoryEvent):
    issue: Issue
    label: Label | None = None

    @property
    def thread(self) -> Issue:
        return self.issue


class CommentEvent(RepositoryEvent):
    """A comment on an issue, a pull request or a line of its diff, or the text of a review."""

    comment: Comment = Field(validation_alias=AliasChoices("comment", "review"))
    issue: Issue | None = None
    pull_request: PullRequest | None = None
    changes: dict[str, Any] | None = None

    @property
    def thread(self) -> Thread | None:
        return self.pull_request or self.issue

    @property
    def on_pull_request(self) -> bool:
        return bool(self.pull_request or (self.issue and self.issue.pull_request is not None))


class RunEvent(RepositoryEvent):
    @property
    def run(self) -> CiRun:
        run: CiRun = getattr(self, self.event)
        return run

    @property
    def thread(self) -> PullRequest | None:
        # The list may hold pull requests that other repositories have open from this branch.
        name = f"/{self.repository.full_name}"
        for each in self.run.pull_requests:
            if ((each.base and each.base.repo) or {}).get("url", name).endswith(name):
                return each
        return None

    @property
    def head_sha(self) -> str:
        return self.run.head_sha


class CheckSuiteEvent(RunEvent):
    check_suite: CiRun


class CheckRunEvent(RunEvent):
    check_run: CiRun


class WorkflowRunEvent(RunEvent):
    workflow_run: CiRun


class StatusEvent(RepositoryEvent):
    sha: str
    state: str
    context: str
    description: Prose = ""
    target_url: str | None = None

    @property
    def verb(self) -> str:
        return self.state

    @property
    def head_sha(self) -> str:
        return self.sha


COMMENTS = ("issue_comment", "pull_request_review_comment", "pull_request_review")
RUNS = ("check_suite", "check_run", "workflow_run")
SHAPES: dict[str, type[GitHubEvent]] = {
    "pull_request": PullRequestEvent,
    "issues": IssueEvent,
    "check_suite": CheckSuiteEvent,
    "check_run": CheckRunEvent,
    "workflow_run": WorkflowRunEvent,
    "status": StatusEvent,
    **dict.fromkeys(COMMENTS, CommentEvent),
}


def parse(event: str, payload: dict[str, Any]) -> GitHubEvent:
    """Raises ValidationError unless the payload has what GitHub sends with this event."""
    parsed = SHAPES.get(event, GitHubEvent).model_validate(payload | {"event": event})
    _ = parsed.thread  # Read from untyped fields, which may not fit either.
    return parsed
