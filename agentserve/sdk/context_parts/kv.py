"""`ctx.kv`: JSON values that outlast a session, kept for one caller or for all."""

import json
from collections.abc import Callable
from typing import Any, Protocol

from pydantic_core import to_jsonable_python

from agentserve.masking.maskers import mask
from agentserve.sdk.sync_bridge import SyncWrapper, blocking
from agentserve.text.sanitize import clean

MAX_KEY_CHARS = 200
MAX_VALUE_CHARS = 100_000
SHARED = ""
"""The owner of what every caller of an agent sees."""

# Whether to go ahead, given the text that is stored now.
Condition = Callable[[str | None], bool]


class KeyValueStore(Protocol):
    """One agent's values, as JSON text."""

    async def read(self, owner: str, key: str) -> str | None: ...

    async def scan(self, owner: str, prefix: str, after: str, limit: int | None) -> dict[str, str]:
        """Return entries in the order of their keys' code points."""

    async def write(self, owner: str, key: str, text: str | None, only_if: Condition) -> bool:
        """Store `text`, or delete for None. Nobody may write between the check and the change."""


class DictStore:
    """The store of a `Context` that no server made."""

    def __init__(self) -> None:
        self._texts: dict[tuple[str, str], str] = {}

    async def read(self, owner: str, key: str) -> str | None:
        return self._texts.get((owner, key))

    async def scan(self, owner: str, prefix: str, after: str, limit: int | None) -> dict[str, str]:
        keys = sorted(
            k for o, k in self._texts if o == owner and k.startswith(prefix) and k > after
        )
        return {key: self._texts[owner, key] for key in keys[:limit]}

    async def write(self, owner: str, key: str, text: str | None, only_if: Condition) -> bool:
        if not only_if(self._texts.get((owner, key))):
            return False
        if text is None:
            self._texts.pop((owner, key), None)
        else:
            self._texts[owner, key] = text
        return True


class KeyValues:
    """One owner's values. None is never stored: it stands for a key that is not there."""

    def __init__(self, store: KeyValueStore, owner: str) -> None:
        self._store = store
        self._owner = owner

    @property
    def shared(self) -> "KeyValues":
        """The values that every caller of this agent sees."""
        return KeyValues(self._store, SHARED)

    async def get(self, key: str, default: Any = None) -> Any:
        text = await self._store.read(self._owner, checked_key(key))
        return default if text is None else _decode(text)

    async def set(self, key: str, value: Any) -> None:
        await self._store.write(self._owner, checked_key(key), _encode(value), lambda _: True)

    async def delete(self, key: str) -> bool:
        """Return whether the key was there."""
        return await self._store.write(
            self._owner, checked_key(key), None, lambda now: now is not None
        )

    async def compare_and_set(self, key: str, expected: Any, value: Any) -> bool:
        """Set the key only if it holds `expected`, and return whether it did."""
        wanted = _comparable(_encode(expected))
        return await self._store.write(
            self._owner, checked_key(key), _encode(value), lambda now: _comparable(now) == wanted
        )

    async def list(
        self, prefix: str = "", *, after: str = "", limit: int | None = None
    ) -> dict[str, Any]:
        """Return the keys that start with `prefix`, in order, with their values."""
        if limit is not None and limit < 1:
            raise ValueError("limit must be at least 1. Leave it out for every key.")
        prefix, after = prefix and checked_key(prefix), after and checked_key(after)
        found = await self._store.scan(self._owner, prefix, after, limit)
        return {key: _decode(text) for key, text in found.items()}


class SyncKeyValues(SyncWrapper[KeyValues]):
    """The methods of `ctx.kv`, blocking."""

    get = blocking(KeyValues.get)
    set = blocking(KeyValues.set)
    delete = blocking(KeyValues.delete)
    compare_and_set = blocking(KeyValues.compare_and_set)
    list = blocking(KeyValues.list)

    @property
    def shared(self) -> "SyncKeyValues":
        return SyncKeyValues(self._wrapped.shared, self._wait)


def checked_key(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"A key must be a str, not {type(key).__name__}.")
    masked = mask(key, short=False)
    if not 0 < len(masked) <= MAX_KEY_CHARS:
        raise ValueError(f"A key has 1 to {MAX_KEY_CHARS} characters, not {len(masked):,}.")
    # Replacing such a character would make two keys one.
    if clean(masked) != masked:
        raise ValueError("A key cannot hold NUL or a lone surrogate.")
    return masked


def stored_form(value: Any) -> Any:
    """The JSON value that would be stored. Raises ValueError if there is none."""
    text = _encode(value)
    return text and json.loads(text)


def _encode(value: Any) -> str | None:
    if value is None:
        return None
    try:
        plain = mask(clean(to_jsonable_python(clean(value))), short=False)
        text = json.dumps(plain, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The value has no JSON form: {error}") from None
    if len(text) > MAX_VALUE_CHARS:
        raise ValueError(
            f"The value is {len(text):,} characters as JSON, and the limit is "
            f"{MAX_VALUE_CHARS:,}. Split it over several keys."
        )
    return text


def _decode(text: str) -> Any:
    """Masked again, since a value may have become a secret after it was stored."""
    return mask(json.loads(text), short=False)


def _comparable(text: str | None) -> str | None:
    """As text, because Python holds True equal to 1."""
    return text and json.dumps(_decode(text), sort_keys=True)
