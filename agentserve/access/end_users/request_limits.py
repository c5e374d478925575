"""Keeps an end user's streams and refused requests from taking this process from other callers."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from agentserve.access.callers import Caller
from agentserve.config import get_config
from agentserve.sdk.principals import VISITOR
from agentserve.web.errors import Refusal

_PROMPT_REFUSALS = 5
_SECONDS_BETWEEN_REFUSALS = 0.1
_LONGEST_DELAY_SECONDS = 5

_Who = tuple[str, str]
_VISITORS: _Who = ("", VISITOR)

# Only the event loop changes these.
_streams: Counter[_Who] = Counter()
_refusal_due: dict[_Who, float] = {}
"""When each one's latest refusal is to be sent. The least recently refused come first."""


def _stream_limits(caller: Caller) -> dict[_Who, int]:
    config, limits = get_config(), {}
    if caller.is_end_user:
        limits[caller.only_agent, caller.principal] = config.max_user_streams
    if caller.principal.startswith(VISITOR):
        limits[_VISITORS] = config.max_visitor_streams
    return limits


def check_stream_limits(caller: Caller) -> None:
    """Refuse a caller who may open no further stream. Any thread may call this."""
    for who, most in _stream_limits(caller).items():
        if _streams[who] < most:
            continue
        if who == _VISITORS:
            why = "Too many streams are open. Try again shortly."
            raise Refusal("rate_limited", why, limit="visitorStreams")
        why = f"The limit is {most:,} open streams. Close one."
        raise Refusal("rate_limited", why, limit="userStreams")


@contextmanager
def open_stream(caller: Caller) -> Iterator[None]:
    """Count a request that follows a session, or refuse it."""
    check_stream_limits(caller)
    limits = _stream_limits(caller)
    _streams.update(list(limits))
    try:
        yield
    finally:
        for who in limits:
            _streams[who] -= 1
            if not _streams[who]:
                del _streams[who]


async def delay_refusal(caller: Caller | None, status: int) -> None:
    """Space out an end user's 429s, after the first few.

    A refusal costs CPU too, and a client that ignores `Retry-After` asks again as it gets one.
    """
    if not (status == 429 and caller and caller.is_end_user):
        return
    is_visitor = caller.principal.startswith(VISITOR)
    who = _VISITORS if is_visitor else (caller.only_agent, caller.principal)
    now = time.monotonic()
    # A time in the past is credit for prompt refusals.
    rested = now - _PROMPT_REFUSALS * _SECONDS_BETWEEN_REFUSALS
    due = max(_refusal_due.pop(who, rested), rested) + _SECONDS_BETWEEN_REFUSALS
    _refusal_due[who] = due = min(due, now + _LONGEST_DELAY_SECONDS)
    while _refusal_due[oldest := next(iter(_refusal_due))] < rested:
        del _refusal_due[oldest]
    await asyncio.sleep(max(due - now, 0))
