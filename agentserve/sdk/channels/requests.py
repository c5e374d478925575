"""A request to a channel's route, and the answer to it."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any


class Fields(Mapping[str, str]):
    """Names with text values. It remembers which were asked for, so credentials can be told."""

    def __init__(self, values: Mapping[str, str] | None = None) -> None:
        self._values = {self._fold(name): value for name, value in (values or {}).items()}
        self.asked: set[str] = set()

    def _fold(self, name: str) -> str:
        return name

    def __getitem__(self, name: str) -> str:
        self.asked.add(self._fold(name))
        return self._values[self._fold(name)]

    def copy(self) -> dict[str, str]:
        """All of them, without counting any as asked for."""
        return dict(self._values)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class Headers(Fields):
    def _fold(self, name: str) -> str:
        return name.lower()


@dataclass(frozen=True)
class Request:
    """`path` is what follows the channel's URL, and `params` are its `{name}` parts."""

    method: str = "POST"
    path: str = "/"
    headers: Mapping[str, str] = field(default_factory=Headers)
    query: Mapping[str, str] = field(default_factory=Fields)
    query_string: str = ""
    params: Mapping[str, str] = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)
    loopback: bool = False
    """Whether it comes straight from this machine, to a server that trusts such callers."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """As `ctx.secrets`, for an auth function."""
    raw_body: bytes = field(default=b"", repr=False)
    """The body as it was sent. It differs from `body` only if that has been decompressed."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "raw_body", self.raw_body or self.body)

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Response:
    """Text is sent as plain text, bytes as they are, and anything else as JSON."""

    body: Any = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (isinstance(self.status, int) and 200 <= self.status <= 599):
            raise ValueError(f"status must be from 200 to 599, not {self.status!r}")
