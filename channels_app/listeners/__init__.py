"""Runs channels' background work, such as a socket or a poll, on one node at a time."""
