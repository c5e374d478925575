"""Reads, writes and copies a workspace's files without leaving it."""
