"""Marks the built-in tools whose text is never masked."""

from agentserve.sdk.tools.decorator import Tool


class VerbatimTool(Tool):
    """Stores the model's words and gives them back. A mask would show which word is a secret.

    What the agent's own code puts in the same store is masked as it is written.
    """

    masking = "nothing"
