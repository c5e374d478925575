"""`--workers`: a supervisor that owns the port, and the nodes to which it passes connections."""
