"""The server's process, and the node that runs in it."""
