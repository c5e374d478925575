"""The changes that take a turn from the queue to its end. They run inside the writer."""
