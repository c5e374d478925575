"""How each agent's hosts are doing on this node, over all of its generations."""

import time
from dataclasses import dataclass, field, fields
from typing import Any


@dataclass
class HostStatus:
    """Plain data, since a node's row carries it to the others. Times are since the epoch."""

    memory_by_pid: dict[int, int] = field(default_factory=dict)
    """The bytes of each running host, with those of the processes that it started."""
    memory_limit_mb: int = 0
    confined: bool = False
    cpu_seconds: float = 0
    restarts: int = 0
    """How many hosts have died, or were replaced for a fault."""
    failure: str = ""
    failed_at: float = 0
    blocks: int = 0
    blocked_in: str = ""
    blocked_at: float = 0
    failures_in_a_row: int = 0
    backs_off_until: float = 0
    """Until then, another failure delays the next start."""

    def to_store(self) -> dict[str, Any]:
        return vars(self) | {"memory_by_pid": self.memory_by_pid.copy()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "HostStatus":
        """A node of another release may have stored other fields."""
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})

    @property
    def memory_bytes(self) -> int:
        return sum(self.memory_by_pid.copy().values())

    @property
    def is_backing_off(self) -> bool:
        return time.time() < self.backs_off_until


_by_agent: dict[str, HostStatus] = {}


def status_of(slug: str) -> HostStatus:
    return _by_agent.setdefault(slug, HostStatus())
