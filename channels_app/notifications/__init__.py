"""Tells people and programs of approvals, by email, in Slack and by webhook."""
