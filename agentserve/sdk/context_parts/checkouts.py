"""`ctx.checkout()`: a cloud session's copy of a repository, as a tool sees it."""

from pathlib import Path
from typing import Protocol

from agentserve.sdk.sync_bridge import SyncWrapper, Wait, blocking


class Checkout(Protocol):
    """Its methods raise ToolError, and run no hook or setting that is in the checkout."""

    name: str
    url: str
    ref: str | None
    path: Path

    async def diff(self) -> str:
        """What `push` would commit, as a patch."""

    async def push(
        self,
        message: str,
        *,
        branch: str | None = None,
        author: str | None = None,
        exactly: str | None = None,
    ) -> str | None:
        """Push the files as one commit, never by force. Return its id, or None with no change.

        `branch` is the checkout's `ref` unless given. `author` is `Name <email>`. With `exactly`, a
        patch from `diff`, it fails unless the branch would change by that and nothing else.
        """

    async def update(self) -> str:
        """Move to the ref's latest commit, keeping the edits. Return the commit's id."""


class SyncCheckout(SyncWrapper[Checkout]):
    """The methods of a checkout, blocking."""

    diff = blocking(Checkout.diff)
    push = blocking(Checkout.push)
    update = blocking(Checkout.update)

    def __init__(self, checkout: Checkout, wait: Wait) -> None:
        super().__init__(checkout, wait)
        self.name, self.url = checkout.name, checkout.url
        self.ref, self.path = checkout.ref, checkout.path
