"""Builds agents from Git, an upload or a form, and activates their generations."""
