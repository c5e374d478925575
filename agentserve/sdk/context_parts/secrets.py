"""The secrets that an agent has declared."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any


class SecretError(KeyError):
    """A secret that is not declared, or has no value."""

    def __str__(self) -> str:
        return str(self.args[0])


class Secrets(Mapping[str, str]):
    """The declared names that have a value. `get` forgives an unset name, not an undeclared one."""

    def __init__(self, declared: Iterable[str], source: Mapping[str, str]) -> None:
        self.declared = tuple(declared)
        self._source = source

    @property
    def _values(self) -> dict[str, str]:
        """Read afresh, so that a secret changed in the admin holds from the next call on."""
        return {name: value for name in self.declared if (value := self._source.get(name))}

    def __getitem__(self, name: str) -> str:
        if name in self._values:
            return self._values[name]
        if name in self.declared:
            raise SecretError(
                f"The secret {name} is not set. Set it in the admin, the environment or .env."
            )
        raise SecretError(
            f"The secret {name} is not declared. Add it to `secrets` in agent.py or agent.toml."
        )

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default) if name in self.declared else self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Secrets({list(self._values)})"
