"""Runs claimed turns: the agent loop, its tool calls and its limits."""
