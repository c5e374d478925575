"""Brings a session's files to its model."""
