"""Breakpoints in a host, and reports of a blocked event loop."""
