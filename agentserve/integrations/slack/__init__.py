"""Slack's Web API and its text formats."""
