"""Which waiting turn is next, and how many may wait or run."""
