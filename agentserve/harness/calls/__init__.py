"""Runs one tool call: its thread, its timeout and its result."""
