"""Records what models answer during an eval, and plays that back in their place."""

# The variable in which `agentserve eval` names a `SharedFolder` to the server that it starts.
FOLDER_VARIABLE = "_AGENTSERVE_RECORDINGS"
