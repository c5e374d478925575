"""Bounds an agent's queue, and each caller's share of it. It runs inside the writer."""

import math

from agentserve.config import get_config
from agentserve.sdk.principals import stands_for_end_user, stands_for_visitor
from agentserve.web.errors import Refusal
from sessions.lifecycle.scheduling.queue_order import WAITING
from sessions.log.transaction import Transaction


def check_queue_limit(tx: Transaction, agent: str, sender: str) -> None:
    """One service may fill the queue, so a tenth more is kept for callers with few turns in it."""
    config, by_visitor = get_config(), stands_for_visitor(sender)
    limit, share = config.max_queued_turns, config.max_user_queued_turns
    count = f"SELECT COUNT(*) {WAITING} AND by_visitor = %s"
    [(others, visitors, own)] = tx.query(
        f"SELECT ({count}), ({count}), ({count} AND sender = %s)",
        *(agent, False, agent, True, agent, by_visitor, sender),
    )
    waiting, reserve = others + visitors, math.ceil(limit / 10)
    if stands_for_end_user(sender) and own >= min(share, math.ceil(limit / 2)):
        raise _full(f"{own:,} of this user's turns are waiting for {agent}.")
    if by_visitor and visitors >= math.ceil((limit if waiting < limit else reserve) / 2):
        raise _full(f"{visitors:,} turns of visitors are waiting for {agent}.")
    if waiting >= limit + (reserve if own < min(share, math.ceil(reserve / 2)) else 0):
        raise _full(f"{waiting:,} turns are waiting for {agent}.")


def _full(why: str) -> Refusal:
    return Refusal("queue_full", f"{why} Try again shortly.")
