"""Appends events to a session's log, and brings them to its readers."""
