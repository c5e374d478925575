"""The host process. It imports the SDK and one agent, and nothing of Django or the server."""
