"""Deciding a request in Slack, with a button or in a dialog."""
