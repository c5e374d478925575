"""Writes the `Spend` rows, which say what each model call cost, and their daily totals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from operator import attrgetter

from agentserve.web.sql import as_values
from sessions.log.transaction import Transaction
from sessions.log.writer import writer


@dataclass(frozen=True, slots=True, kw_only=True)
class Charge:
    """A `Spend` row. One with a `claim` is a reservation, which storing it again settles."""

    id: str
    agent: str
    top_agent: str
    via: str
    sender: str
    by_visitor: bool
    model: str
    top_id: str
    parent_id: str
    session_id: str
    turn_uid: str
    limit_usd: float | None
    caps: str
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = 0
    cut_off: bool = False
    claim: str = ""
    reserved_usd: float = 0


_COLUMNS = [each.name for each in fields(Charge)]
_values = attrgetter(*_COLUMNS)
# Settling must not bring back a sender who was erased meanwhile.
_SETTLED = [name for name in ("at", *_COLUMNS) if name not in ("id", "sender")]
_INSERT = f"INSERT INTO agent_sessions_spend (at, {', '.join(_COLUMNS)})"
_SETTLE = (
    f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{n} = excluded.{n}' for n in _SETTLED)} "
    "WHERE agent_sessions_spend.claim <> '' RETURNING id"
)


def store(tx: Transaction, charges: Iterable[Charge]) -> None:
    """A settled row never changes, so a charge that is stored twice is counted once."""
    now, by_id = datetime.now(UTC), {charge.id: charge for charge in charges}
    stored: list[Charge] = []
    for values, flat in as_values([(now, *_values(charge)) for charge in by_id.values()]):
        stored += [by_id[each] for (each,) in tx.query(f"{_INSERT} {values} {_SETTLE}", *flat)]
    _add_to_totals(tx, stored, now.replace(hour=0, minute=0, second=0, microsecond=0))


def store_with_others(tx: Transaction, charges: Iterable[Charge]) -> None:
    """As `store`, but a batch's reservations are settled together, as late as `catch_up`."""
    for charge in charges:
        if charge.caps:
            tx.gather(store, charge)
        else:  # It may have no row yet, and an erasure later in the batch has to find its sender.
            store(tx, [charge])


def catch_up(tx: Transaction) -> None:
    """Call this before reading the ledger in the writer."""
    tx.run_gathered(store)


def _add_to_totals(tx: Transaction, charges: list[Charge], day: datetime) -> None:
    totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for charge in charges:
        if charge.usd and not charge.claim:
            for agent in {charge.agent, charge.top_agent, *charge.via.split("/")} - {""}:
                totals[agent][0] += charge.usd
                if charge.by_visitor and agent == charge.top_agent:
                    totals[agent][1] += charge.usd
    for agent, amounts in totals.items():
        tx.execute(
            "INSERT INTO agent_sessions_spendtotal AS total (agent, day, usd, visitors_usd, writer)"
            f" VALUES (%s, %s, %s, %s, {'pg_backend_pid()' if tx.postgres else 0}) "
            "ON CONFLICT (agent, day, writer) DO UPDATE SET usd = total.usd + excluded.usd, "
            "visitors_usd = total.visitors_usd + excluded.visitors_usd",
            *(agent, day, *amounts),
        )


def store_unclaimed(charges: Sequence[Charge]) -> None:
    """Store what a turn spent after it lost its claim, or its session. Nothing waits for this."""

    def change(tx: Transaction) -> None:
        # A session may be gone because its user was erased.
        is_gone = charges[0].session_id not in tx.logs
        store(tx, [replace(each, sender="") for each in charges] if is_gone else charges)
        update_turn(tx, charges[0].top_id, charges[0].turn_uid)

    if charges:
        writer.submit(change, charges[0].session_id)


def release(tx: Transaction, reservation: Charge) -> None:
    """Remove the reservation of a call that was never made."""
    tx.execute("DELETE FROM agent_sessions_spend WHERE id = %s AND claim <> ''", reservation.id)


def release_unclaimed(reservation: Charge) -> None:
    """As `release`, after its turn has stopped running. Nothing waits for this."""

    def change(tx: Transaction) -> None:
        release(tx, reservation)
        update_turn(tx, reservation.top_id, reservation.turn_uid)

    writer.submit(change, reservation.session_id)


def update_turn(tx: Transaction, top_id: str, turn_id: str) -> None:
    """Give the row of a turn that has not completed its totals so far."""
    catch_up(tx)
    tx.execute(
        "UPDATE agent_sessions_turn SET (input_tokens, output_tokens, cost_usd) = ("
        "SELECT COALESCE(SUM(input_tokens), 0), COALESCE(SUM(output_tokens), 0), "
        "CASE WHEN COUNT(*) = COUNT(usd) THEN COALESCE(SUM(usd), 0) END "
        "FROM agent_sessions_spend WHERE top_id = %s AND turn_uid = %s) WHERE uid = %s",
        top_id,
        turn_id,
        turn_id,
    )


def within(session_id: str, parents: dict[str, str]) -> set[str]:
    """Return a session and all below it, given each session's parent."""
    found, level = set[str](), {session_id}
    while level:
        found |= level
        level = {child for child, parent in parents.items() if parent in level}
    return found
