"""Runs the `agentserve` command in a fork of a process that has already done its slow imports."""
