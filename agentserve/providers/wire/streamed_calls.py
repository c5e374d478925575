"""Puts tool calls together from the fragments of a Chat Completions stream.

A call is identified by three labels together: its index, its id and its tool's name. Servers leave
out, repeat and renew each of them, so none is enough alone.

1. A label that a fragment leaves out says nothing. With no labels, it goes on with the last call.
2. A fragment that names a tool starts a call if any of its labels differs, unless its text can
   only be the rest of unfinished arguments.
3. A fragment that names no tool goes to the call with its id, else to the one at its index, else
   to the last call if that still lacks arguments. It never borrows a name under a new id.
4. Under the same labels, arguments that are sent again, whole or grown, are the same call, and
   `{}` only holds a place. Different arguments are another call.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentserve.sdk.tools.arguments import Json, join

_DECODER = json.JSONDecoder()


@dataclass(slots=True, eq=False)
class StreamedCall:
    index: int | None
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)

    @property
    def blank(self) -> bool:
        return not any(piece.strip() for piece in self.pieces)

    @property
    def midway(self) -> bool:
        return not self.blank and not _objects("".join(self.pieces))

    @property
    def waiting(self) -> bool:
        return not any(value for value, _ in _objects("".join(self.pieces)))

    def must_go_on_with(self, arguments: str) -> bool:
        return bool(arguments) and not arguments.lstrip().startswith("{") and self.midway


class StreamedCalls:
    def __init__(self, tool_names: Collection[str]) -> None:
        self._tool_names = tool_names
        self._calls: list[StreamedCall] = []
        self._at_index: dict[int | None, StreamedCall] = {}  # At None is the last one added to.

    def add(self, fragment: Json) -> None:
        function, index = fragment.get("function") or {}, fragment.get("index")
        call_id, name = str(fragment.get("id") or ""), function.get("name") or ""
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        if not call_id:
            call = self._by_index(index, name, arguments)
        elif known := [call for call in self._calls if call.id == call_id]:
            call = self._by_id(known, index, name, arguments)
        else:
            call = self._despite_new_id(index, name, arguments)
        if call and name and call.name not in ("", name):
            if self._is_rest_of_name(call, name):
                call.name += name
            else:
                call = None
        if call is None:
            self._calls.append(call := StreamedCall(index))
        self._at_index[call.index] = self._at_index[None] = call
        call.id, call.name = call.id or call_id, call.name or name
        call.pieces.append(arguments)
        for key, value in fragment.items():
            if value and key not in ("index", "id", "type", "function"):
                call.extra[key] = value

    def _by_index(self, index: int | None, name: str, arguments: str) -> StreamedCall | None:
        call, last = self._at_index.get(index), self._at_index.get(None)
        if call or not last:
            return call
        if name:
            return last if last.must_go_on_with(arguments) else None
        return last if last.waiting or arguments == "".join(last.pieces) else None

    def _by_id(
        self, known: list[StreamedCall], index: int | None, name: str, arguments: str
    ) -> StreamedCall | None:
        call = next((each for each in reversed(known) if each.index == index), known[-1])
        elsewhere = None not in (index, call.index) and call.index != index
        return None if name and elsewhere and not call.must_go_on_with(arguments) else call

    def _despite_new_id(self, index: int | None, name: str, arguments: str) -> StreamedCall | None:
        call = self._at_index.get(index)
        if call is None or not call.waiting:
            return None
        if not call.id and call.blank:
            return call  # Its id comes late.
        goes_on = call.must_go_on_with(arguments) if name else bool(arguments)
        return call if goes_on else None

    def _is_rest_of_name(self, call: StreamedCall, piece: str) -> bool:
        both_whole = call.name in self._tool_names and piece in self._tool_names
        fits = any(name.startswith(call.name + piece) for name in self._tool_names)
        return fits and call.blank and not both_whole

    def whole(self) -> Iterator[tuple[StreamedCall, str]]:
        """Yield each call with its arguments, in the order in which they began."""
        for call in self._calls:
            if call.name or not call.blank:
                for arguments in distinct_arguments(call.pieces, may_grow=bool(call.id)):
                    yield call, arguments


def distinct_arguments(pieces: Sequence[str], *, may_grow: bool) -> list[str]:
    """Return the arguments of each call that came under one set of labels. There is at least one.

    If they `may_grow`, an object that only adds keys to the one before it takes its place.
    """
    text = join(pieces)
    kept: list[tuple[set[str], str]] = []
    objects = _objects(text) or _objects(_last_snapshot(pieces))
    for value, written in objects:
        fields = {json.dumps(item, sort_keys=True) for item in value.items()}
        if not fields or any(fields == earlier for earlier, _ in kept):
            continue
        if may_grow and kept and kept[-1][0] < fields:
            kept.pop()
        kept.append((fields, written))
    return [written for _, written in kept] or ["{}" if objects else text]


def _last_snapshot(pieces: Sequence[str]) -> str:
    """Read the pieces as a server means them that sends all the arguments so far in each."""
    so_far = ""
    for piece in pieces:
        so_far = piece if so_far == "{}" or piece.startswith(so_far) else so_far + piece
    return join([so_far])


def _objects(text: str) -> list[tuple[dict[str, Any], str]]:
    """Return the JSON objects that make up `text`, or none if it holds anything else."""
    found, text = [], text.strip()
    while text:
        if not (text.startswith("{") and text.endswith("}")):
            return []
        try:
            value, end = _DECODER.raw_decode(text)
        except (ValueError, RecursionError):
            return []
        found.append((value, text[:end]))
        text = text[end:].lstrip()
    return found
