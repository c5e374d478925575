"""Names what the SDK imports in a host, where it gets the agent's versions."""

SDK_PACKAGES = (
    "cronsim",
    "docstring-parser",
    "gidgethub",
    "httpx",
    "pydantic",
    "typing-extensions",
)
