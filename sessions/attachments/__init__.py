"""Stores the files that messages bring and tools make, and removes those that no session has."""
