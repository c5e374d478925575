"""Channels: webhooks, streams, GitHub, Slack, MCP and schedules, and their delivery queue."""
