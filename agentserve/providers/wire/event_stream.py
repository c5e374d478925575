"""Cuts the bytes of a stream of server-sent events into each event's data."""

import codecs

_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class EventSplitter:
    """Takes bytes in blocks of any size. The data names its type, so no other field counts."""

    def __init__(self) -> None:
        self._decode = _Utf8Decoder(errors="replace").decode
        self._after_return = False
        self._unended: list[str] = []  # The start of a line.
        self._lines: list[str] = []  # The data of an event that has not ended.

    def feed(self, block: bytes) -> list[str]:
        """Return the data of each event that ends in `block`, unless it is empty."""
        if not (text := self._decode(block)):
            return []
        if self._after_return:
            text = text.removeprefix("\n")
        self._after_return = text.endswith("\r")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        *ended, rest = text.split("\n")
        if ended and self._unended:
            ended[0] = "".join([*self._unended, ended[0]])
            self._unended.clear()
        if rest:
            self._unended.append(rest)
        events, lines = [], self._lines
        for line in ended:
            if not line:
                if data := "\n".join(lines):
                    events.append(data)
                lines.clear()
            elif line.startswith("data:"):
                lines.append(line[5:].removeprefix(" "))
        return events
