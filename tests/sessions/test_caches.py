"""What a node keeps in memory between turns, and for readers, is bounded by its size."""

import asyncio
import tracemalloc
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from agentserve.sdk import events
from sessions.history.cache import HistoryCache
from sessions.history.messages import History
from sessions.log.fanout import Follower, Head
from sessions.log.records import Record, encode

MIB = 2**20


def record(index, data):
    return Record("ses_a", index, data.type, "turn_a", datetime.now(UTC), encode(data))


def history_of(text):
    history = History()
    started = events.TurnStarted(model="chat:scripted", generation="")
    history.extend([record(0, events.MessageReceived(text=text)), record(1, started)])
    return history


@contextmanager
def holding_less_than(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[0] < limit
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("text", ["x" * 4 * MIB, "😀" + "x" * MIB], ids=["ASCII", "one emoji"])
def test_large_histories_push_out_the_oldest(text):
    cache = HistoryCache()
    with holding_less_than(66 * MIB):
        for number in range(24):
            cache.put(f"ses_{number}", history_of(text))
    assert cache.pop("ses_0") is None
    assert cache.pop("ses_23").messages[0].text == text


def test_a_session_that_goes_on_is_counted_once_and_one_past_the_limit_is_not_kept():
    cache, busy, huge = HistoryCache(), history_of("x" * MIB), history_of("x")
    cache.put("ses_quiet", history_of("Hello"))
    for _ in range(100):
        cache.put("ses_busy", cache.pop("ses_busy") or busy)
    huge.held_bytes = 65 * MIB
    cache.put("ses_huge", huge)
    assert cache.pop("ses_quiet") and cache.pop("ses_busy") and not cache.pop("ses_huge")


def test_a_reader_that_stalls_holds_few_large_events_and_then_reads_the_log(monkeypatch):
    def large(index):
        return record(index, events.MessageReceived(text="x" * 300_000))

    follower = Follower("ses_a", 0)
    with holding_less_than(2 * MIB):
        for index in range(30):
            follower.notify(Head(index + 1, idle=False), [large(index)])
    monkeypatch.setattr(follower, "read_page", lambda head: [*map(large, range(head.next_index))])
    assert [each.index for each in asyncio.run(follower.next(0))] == list(range(30))
