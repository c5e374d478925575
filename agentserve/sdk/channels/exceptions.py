"""What a handler raises to say how its delivery ends. Any other exception is tried again."""


class Skip(Exception):
    """There is nothing to do. The delivery log shows the reason."""


class GiveUp(Exception):
    """Another attempt would fail too. The delivery waits for a person's Retry."""


class RetryLater(Exception):
    """Try again in `after` seconds, or with none after the usual backoff."""

    def __init__(self, reason: str = "", *, after: float | None = None) -> None:
        super().__init__(reason)
        self.after = after
