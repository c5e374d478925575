"""`runtime="cloud"`: a turn runs in a checkout of its agent's repositories."""
