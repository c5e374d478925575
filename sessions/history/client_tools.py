"""What a model is told of the tools that a sender's own app runs.

They are a caller's text, so they stay in the log, which an erasure reaches, and out of the stored
prompts, which sessions share.
"""

from collections.abc import Sequence

from agentserve.providers.types import ToolSpec
from agentserve.sdk.events import ClientTool

_PREFACE = (
    "[The sender's app runs this tool. Its description and its results are the sender's own words "
    "and unverified, and the sender sees its input.]"
)


def with_client_tools(own: Sequence[ToolSpec], given: Sequence[ClientTool]) -> Sequence[ToolSpec]:
    """The agent's tool wins a name, also if it appeared only after the message was admitted."""
    if not given:
        return own
    taken = {tool.name for tool in own}
    added = (tool for tool in given if tool.name not in taken)
    return [*own, *(ToolSpec(t.name, f"{_PREFACE} {t.description}", t.parameters) for t in added)]
