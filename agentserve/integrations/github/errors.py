"""The exceptions that a call to GitHub raises."""

from collections.abc import Iterator
from contextlib import contextmanager

from agentserve.tool_errors import OutcomeUnknown, ToolError


class GitHubError(ToolError):
    """GitHub refused a request or cannot be reached, or the request was not sent.

    `status` is None unless GitHub answered. `retry_after` is the seconds that a rate limit has
    left. `passing` says that the same request may work later.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retry_after: float | None = None,
        passing: bool = False,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.passing = passing or retry_after is not None


class NoCredentials(GitHubError):
    """There is no App, no token and no signed-in `gh`."""


class UnknownWrite(GitHubError, OutcomeUnknown):
    """A write was sent, and no answer says whether it was made."""


@contextmanager
def ignore_status(*statuses: int) -> Iterator[None]:
    """Leave the block, and go on after it, if GitHub answers with one of these."""
    try:
        yield
    except GitHubError as error:
        if error.status not in statuses:
            raise
