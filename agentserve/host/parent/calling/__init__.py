"""One call to a host: its time limit, its callbacks and its answer."""
