"""An agent's variables, with the place where each one was given."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True, eq=False, repr=False)
class Environment(Mapping[str, str]):
    """Stored secrets win over the process's variables, and those over the agent's `.env` files.

    The sources are kept apart because a key from one must not go to a URL from another.
    """

    stored: Mapping[str, str] = field(default_factory=dict)
    process: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    withheld: Mapping[str, str] | None = None
    """For a confined agent, the process's variables. They are not among its values."""

    @staticmethod
    def of(env: Mapping[str, str]) -> "Environment":
        return env if isinstance(env, Environment) else Environment(process=env)

    def for_server(self, names: Collection[str]) -> "Environment":
        """With these of the withheld variables, for the server to use on the agent's behalf."""
        if self.withheld is None:
            return self
        return replace(self, process={n: self.withheld[n] for n in names if n in self.withheld})

    @property
    def sources(self) -> tuple[Mapping[str, str], ...]:
        return self.stored, self.process, self.files

    def __getitem__(self, name: str) -> str:
        for source in self.sources:
            if (value := source.get(name)) is not None:
                return value
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter({name: None for source in self.sources for name in source})

    def __len__(self) -> int:
        return len(list(iter(self)))
