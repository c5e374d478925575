"""Runs an agent's Python in a process of its own, the host.

`child` is that process, and `parent` is the server's end. The modules here are used by both.
"""
