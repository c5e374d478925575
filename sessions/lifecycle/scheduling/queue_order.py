"""The order of an agent's waiting turns. All of it runs inside the writer.

The queue is served in rounds, and a caller has one turn in each. A turn gets its round when it is
queued, so claiming only reads the front of an index, and the order holds on every node and across
restarts. Anyone can become many visitors, so visitors have rounds of their own, and the runner
alternates between them and the other callers.
"""

from collections.abc import Collection
from typing import NamedTuple

from sessions.log.transaction import Transaction

# Both databases use a partial index only if the query repeats its condition.
WAITING = "FROM agent_sessions_turn WHERE state IN ('behind', 'ready') AND agent = %s"
_READY = "FROM agent_sessions_turn WHERE state = 'ready' AND agent = %s"
_CURRENT_ROUND = (
    "SELECT MAX(queue_round) AS latest FROM agent_sessions_turn "
    "WHERE started_at IS NOT NULL AND agent = %s AND by_visitor = %s"
)


class ReadyTurn(NamedTuple):
    uid: str
    session_id: str
    generation: str
    sender: str
    by_visitor: bool
    queue_round: int
    id: int


def next_round(agent: str, by_visitor: bool, after_sender: str = "") -> tuple[str, list[object]]:
    """Return SQL for the round after the current one, and after a sender's waiting turns.

    The current round takes no newcomers, so it always ends.
    """
    sql, values = _CURRENT_ROUND, [agent, by_visitor]
    if after_sender:
        sql += f" UNION ALL SELECT MAX(queue_round) {WAITING} AND by_visitor = %s AND sender = %s"
        values += [agent, by_visitor, after_sender]
    return f"(SELECT COALESCE(MAX(latest), 0) + 1 FROM ({sql}) AS rounds)", values


def waiting_agents(tx: Transaction) -> list[str]:
    """It steps through the index from agent to agent, where DISTINCT would read every turn."""
    first = "SELECT MIN(agent) FROM agent_sessions_turn WHERE state = 'ready'"
    rows = tx.query(
        f"WITH RECURSIVE found(slug) AS ({first} UNION ALL "
        f"SELECT ({first} AND agent > slug) FROM found WHERE slug IS NOT NULL) "
        "SELECT slug FROM found WHERE slug IS NOT NULL"
    )
    return [agent for (agent,) in rows]


def front(
    tx: Transaction,
    agent: str,
    most: int,
    *,
    generation: str,
    without: Collection[str],
    visitors: bool,
) -> list[ReadyTurn]:
    """Return the first turns of visitors and of other callers, less the senders in `without`."""
    only = "AND generation = %s " * bool(generation)
    only += f"AND sender NOT IN ({', '.join(['%s'] * len(without))}) " * bool(without)
    part = (
        f"SELECT * FROM (SELECT {', '.join(ReadyTurn._fields)} {_READY} AND by_visitor = %s {only}"
        "AND session_id NOT IN "
        "(SELECT session_id FROM agent_sessions_turn WHERE state = 'calling' AND blocks_queue) "
        "ORDER BY queue_round, id LIMIT %s) AS part"
    )
    kinds, rest = (False, True) if visitors else (False,), [*filter(None, [generation]), *without]
    values = [value for kind in kinds for value in (agent, kind, *rest, most)]
    turns = map(ReadyTurn._make, tx.query(" UNION ALL ".join([part] * len(kinds)), *values))
    return sorted(turns, key=lambda turn: (turn.queue_round, turn.id))


def find_ready(tx: Transaction, turn_id: str) -> ReadyTurn | None:
    columns = ", ".join(ReadyTurn._fields)
    rows = tx.query(f"SELECT {columns}, state FROM agent_sessions_turn WHERE uid = %s", turn_id)
    return ReadyTurn._make(rows[0][:-1]) if rows and rows[0][-1] == "ready" else None


def turns_ahead(tx: Transaction, agent: str, turn: ReadyTurn) -> int:
    count = f"SELECT COUNT(*) {_READY} AND by_visitor = %s"
    [(same_kind, other_kind)] = tx.query(
        f"SELECT ({count} AND (queue_round, id) < (%s, %s)), ({count})",
        *(agent, bool(turn.by_visitor), turn.queue_round, turn.id),
        *(agent, not turn.by_visitor),
    )
    return int(same_kind + min(other_kind, same_kind + 1))
