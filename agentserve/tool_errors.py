"""The exceptions that a tool raises to say how it failed."""


class ToolError(Exception):
    """Raise it in a tool to give the model this message, and nothing else, as an error result."""


class OutcomeUnknown(ToolError):
    """Raise it when a write may or may not have happened. The call ends as `unknown`."""
