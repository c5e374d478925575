"""Keeps the histories of recent sessions, so that a follow-up need not read its log again."""

from collections import OrderedDict

from sessions.history.messages import History

_MOST_HISTORIES = 512
_MOST_BYTES = 64 * 2**20


class HistoryCache:
    """The oldest go first. A history is taken out while a turn uses it."""

    def __init__(self) -> None:
        self._histories: OrderedDict[str, tuple[History, int]] = OrderedDict()
        self._bytes = 0

    def peek(self, session_id: str) -> History | None:
        """Any thread may call this."""
        return self._histories.get(session_id, (None, 0))[0]

    def pop(self, session_id: str) -> History | None:
        history, size = self._histories.pop(session_id, (None, 0))
        self._bytes -= size
        return history

    def put(self, session_id: str, history: History) -> None:
        self.pop(session_id)
        if (size := history.held_bytes + history.memo.held_bytes) > _MOST_BYTES:
            return  # It would push out all the others.
        self._histories[session_id] = history, size
        self._bytes += size
        while self._bytes > _MOST_BYTES or len(self._histories) > _MOST_HISTORIES:
            self.pop(next(iter(self._histories)))
