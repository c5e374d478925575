"""Cuts the bytes of a stream of server-sent events into each event's data."""

import codecs

_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class EventSplitter:
    """Takes bytes in blocks of any size. The data names its type, so no other field counts."""

    def __init__(self) -> None:
        self._decode = _Utf8Decoder(errors="replace").decode
        self._after_return = False
        self._unended: list[str] = []  # The pieces of an event that has not ended.

    def feed(self, block: bytes) -> list[str]:
        """Return the data of each event that ends in `block`, unless it is empty."""
        if not (text := self._decode(block)):
            return []
        if self._after_return:
            text = text.removeprefix("\n")
        self._after_return = text.endswith("\r")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if self._unended and self._unended[-1].endswith("\n"):  # It may be half of an event's end.
            text = "\n" + text
            self._unended[-1] = self._unended[-1].removesuffix("\n")
        *ended, rest = text.split("\n\n")
        if ended and self._unended:
            ended[0] = "".join([*self._unended, ended[0]])
            self._unended.clear()
        if rest:
            self._unended.append(rest)
        return list(filter(None, map(_data_of, ended)))


def _data_of(event: str) -> str:
    if "\n" not in event and event.startswith("data: "):
        return event[6:]
    lines = (line[5:] for line in event.split("\n") if line.startswith("data:"))
    return "\n".join([line.removeprefix(" ") for line in lines])
