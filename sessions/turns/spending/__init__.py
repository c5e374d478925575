"""Counts a turn's model calls, and holds them to their limits."""
