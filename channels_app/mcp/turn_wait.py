"""Waits for a turn on the event loop, with no thread and no database connection."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from agentserve import node_health
from agentserve.access import revocation
from agentserve.access.callers import Caller
from agentserve.access.end_users.visibility import shown_event
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool
from channels_app.mcp.reports import read_report
from channels_app.mcp.request import McpRequest
from channels_app.mcp.schemas import Report
from sessions.log.fanout import Follower, fanout
from sessions.log.records import Record
from sessions.ownership import find_session

Progress = Callable[[str], Awaitable[None]]

_NEWS = (
    *("turn.completed", "turn.failed", "session.waiting"),
    *("approval.requested", "question.requested"),
)
_followers: set[Follower] = set()


class WatchedTurn(NamedTuple):
    """The turn that a call reports on. Progress is told from `start_index`, or from now."""

    session_id: str
    turn_id: str | None
    seconds: float
    start_index: int | None = None


async def wait_for_report(request: McpRequest, watched: WatchedTurn, progress: Progress) -> Report:
    """Report once the turn has ended or needs a person, or when the time is up."""
    session_id, clock = watched.session_id, asyncio.get_running_loop().time
    deadline = clock() + (0 if node_health.stopping.is_set() else watched.seconds)

    def readmit() -> Caller:
        caller = request.again().caller
        find_session(request.mount.slug, session_id, caller, "view_any")
        return caller

    with (
        fanout.follow(session_id, 0) as follower,
        revocation.watch(request.caller, readmit, lambda: follower.notify(None)) as watch,
    ):
        _followers.add(follower)
        try:
            report, now = await in_pool(read_report, request, session_id, watched.turn_id)
            follower.position = now if watched.start_index is None else watched.start_index
            while report.status in ("queued", "running") and clock() < deadline:
                await _until_news(request, follower, deadline, progress)
                if watch.refusal:
                    raise watch.refusal
                # In an outage the caller still needs the ids, and the last report has them.
                with suppress(*DATABASE_DOWN):
                    request = await in_pool(request.again)
                    report, _ = await in_pool(read_report, request, session_id, report.turn_id)
                if follower.ended:
                    break
        finally:
            _followers.discard(follower)
    return report


def cut_waits_short() -> None:
    for follower in _followers:
        follower.notify(None)


async def _until_news(
    request: McpRequest, follower: Follower, deadline: float, progress: Progress
) -> None:
    clock = asyncio.get_running_loop().time
    while (left := deadline - clock()) > 0 and not follower.ended:
        records = await follower.next(left)
        for record in records:
            if text := _progress_text(request, record):
                await progress(text)
        if any(record.type in _NEWS for record in records):
            return


def _progress_text(request: McpRequest, record: Record) -> str | None:
    if record.type not in ("action.started", "action.progress", "turn.progress"):
        return None
    shown: str | None = record.data
    if request.caller.is_end_user:
        shown = shown_event(request.mount.slug, record.type, record.data)
    if shown is None:
        return None
    data = json.loads(shown)
    return f"Calling {data['toolName']}" if record.type == "action.started" else str(data["text"])
