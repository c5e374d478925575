"""How a command finds a server and signs in to it."""
