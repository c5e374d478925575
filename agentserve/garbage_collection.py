"""Tunes the garbage collector for a command or a worker, most of whose time goes to imports."""

import atexit
import gc

_OBJECTS_A_COLLECTION = 50_000


def collect_rarely() -> None:
    """Importing makes many objects and hardly any garbage, and an exit frees all memory anyway."""
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    atexit.register(gc.freeze)
