"""The tool of `Connection(agent=...)`. The server knows it by its class, as it does `task`."""

from typing import Annotated

from pydantic import StringConstraints

from agentserve.sdk.connections import Connection
from agentserve.sdk.tools.decorator import Tool, ToolError, ToolOptions


async def send_message(
    message: Annotated[
        str,
        StringConstraints(pattern=r"\S"),
        "The whole request. The agent sees neither this conversation nor your earlier messages.",
    ],
) -> str:
    """Stands in for a call that no turn makes."""
    raise ToolError("A peer needs a session's turn, which can wait for it. Send a message instead.")


class PeerTool(Tool):
    def __init__(self, name: str, connection: Connection, about: str | None = None) -> None:
        # A read, because it changes nothing by itself: a dry run stubs the peer's own writes.
        options = ToolOptions(
            effect="read",
            needs_approval=connection.shared_policy or connection.needs_approval is True,
            approval_timeout=connection.approval_timeout,
        )
        super().__init__(send_message, options, name=name)
        self.connection = connection
        self.slug = connection.agent or ""
        about = connection.description or about or ""
        self.description = f"Ask the agent {self.slug}, and get its final answer. {about}".rstrip()
