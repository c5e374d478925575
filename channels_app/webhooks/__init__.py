"""Serves the HTTP routes of an agent's channels."""
