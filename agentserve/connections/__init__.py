"""MCP connections at run time: those made in the admin, OAuth sign-ins, and the live clients."""
