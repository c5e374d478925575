"""Limits what commands can see, and which hosts a tool can reach."""
