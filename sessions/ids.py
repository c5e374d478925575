import ssl
import time


def new_id(prefix: str) -> str:
    """Return an id that sorts by time, which keeps inserts at one end of an index."""
    return f"{prefix}_{time.time_ns() // 1_000_000:011x}{random_hex(8)}"


def random_hex(size: int) -> str:
    """`secrets` is as unguessable, but it hands the interpreter to another thread at each call."""
    return ssl.RAND_bytes(size).hex()
