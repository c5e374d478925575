"""Moves files between a session, its workspace, its tools and its model."""
