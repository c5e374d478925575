"""The server's end of a host: it starts the process, calls it, and answers its callbacks."""
