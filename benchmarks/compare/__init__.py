"""agentserve against other agent servers. `docs/reference/performance.md` gives the method."""
