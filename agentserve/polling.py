"""Times a node's polls so that they fall together. Waking up costs more than a poll's work does."""

import time

# Nodes that share a machine or a database keep different times.
_BEGAN = time.monotonic()


def until_next_poll(period: float) -> float:
    """Return the seconds to wait, which are at most `period`."""
    return period - (time.monotonic() - _BEGAN) % period
