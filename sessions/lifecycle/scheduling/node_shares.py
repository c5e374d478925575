"""Shares one node's running turns between agents, and bounds what end users take of them."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TypeVar

from agentserve.config import Pool, get_config
from agentserve.sdk.principals import stands_for_end_user, stands_for_visitor

T = TypeVar("T")
Sender = tuple[str, str]
"""An agent and a principal."""

_VISITORS: Sender = ("", "visitors")


def _counted_as(agent: str, sender: str) -> list[Sender]:
    if not stands_for_end_user(sender):
        return []
    return [(agent, sender), _VISITORS] if stands_for_visitor(sender) else [(agent, sender)]


@dataclass(slots=True)
class Room:
    """What one transaction may still claim. It is thrown away if that does not commit."""

    pools: dict[Pool, int]
    taken: Counter[Sender]
    last_served: Mapping[tuple[str, bool], int]
    passed_over: bool = False
    """A sender reached their limit midway, so turns further back may still fit."""

    def is_full(self, who: Sender) -> bool:
        config = get_config()
        most = config.max_visitor_turns if who == _VISITORS else config.max_user_turns
        return self.taken[who] >= min(most, max(1, config.max_node_turns // 2))

    def full_senders(self, agent: str) -> list[str]:
        return [who[1] for who in self.taken if who[0] == agent and self.is_full(who)]

    @property
    def takes_visitors(self) -> bool:
        return not self.is_full(_VISITORS)

    def fits(self, agent: str, sender: str) -> bool:
        return not any(map(self.is_full, _counted_as(agent, sender)))

    def take(self, pool: Pool, agent: str, sender: str, turns: int = 1) -> None:
        self.pools[pool] -= turns
        for who in _counted_as(agent, sender):
            self.taken[who] += turns

    def in_turn(self, waiting: Mapping[str, Mapping[bool, Sequence[T]]]) -> Iterator[T]:
        """Alternate between agents, and within each between its visitors and its other callers."""

        def served(agent: str, by_visitor: bool) -> int:
            return self.last_served.get((agent, by_visitor), -1)

        def of_agent(agent: str) -> list[T]:
            kinds = sorted(waiting[agent], key=lambda by_visitor: served(agent, by_visitor))
            return list(_interleave([waiting[agent][kind] for kind in kinds]))

        agents = sorted(waiting, key=lambda agent: max(served(agent, False), served(agent, True)))
        return _interleave([of_agent(agent) for agent in agents])


def _interleave(lists: Sequence[Sequence[T]]) -> Iterator[T]:
    for index in range(max(map(len, lists), default=0)):
        yield from (each[index] for each in lists if index < len(each))


@dataclass(slots=True)
class NodeShares:
    """What this node has started. The event loop calls `release`, and the writer the rest."""

    _running: dict[str, list[Sender]] = field(default_factory=dict)
    # Turns that end at once would take a whole core through a few places. So a new turn keeps
    # its sender's place until the runner's next poll, even if it has ended.
    _since_poll: dict[str, list[Sender]] = field(default_factory=dict)
    _last_served: dict[tuple[str, bool], int] = field(default_factory=dict)
    _claims: Iterator[int] = field(default_factory=count)

    def room(self, pools: dict[Pool, int], released: Container[str]) -> Room:
        running = {
            token: who for token, who in self._running.copy().items() if token not in released
        }
        taken = Counter(who for each in (running | self._since_poll).values() for who in each)
        return Room(pools, taken, self._last_served)

    def add(self, token: str, agent: str, sender: str, *, is_new: bool) -> None:
        self._last_served[agent, stands_for_visitor(sender)] = next(self._claims)
        if counted := _counted_as(agent, sender):
            self._running[token] = counted
            if is_new:
                self._since_poll[token] = counted

    def release(self, token: str) -> None:
        self._running.pop(token, None)

    def polled(self) -> None:
        self._since_poll.clear()
