"""`GitHubChannel` and `ctx.github`. The API client is in `agentserve.integrations.github`."""
