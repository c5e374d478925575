"""`SlackChannel` and `ctx.slack`. The API client is in `agentserve.integrations.slack`."""
