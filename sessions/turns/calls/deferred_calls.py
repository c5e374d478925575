"""A turn's part in calls with `wait=False`: putting one up, and giving it its files later."""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TypeVar

from django.db import connection
from django.db.models import Q

from agentserve import Tool
from agentserve.harness.tools.task import TaskTool
from agentserve.sdk.events import Action, ApprovalRequested
from agentserve.web.errors import DATABASE_DOWN
from sessions.lifecycle import call_results, deferred_calls, turn_end
from sessions.lifecycle.queue import Claim
from sessions.log.transaction import LostClaim
from sessions.models import Approval, Session, Turn
from sessions.turns.journal import Journal, retry_on_outage
from sessions.workspaces import folders
from sessions.workspaces.held_files import HeldFiles

T = TypeVar("T")

_RETRY_SECONDS = 0.5
MOST_PENDING = 20
FILES_GONE = "The call did not run. The files that it was approved with are no longer there."

logger = logging.getLogger("agentserve.turns")


def can_defer(claim: Claim, tool: Tool) -> bool:
    """Otherwise the turn waits, which keeps the promise that the files stay as they are."""
    # A task has no later turn. Checkouts and subagents use the workspace itself, never a copy.
    if claim.log.task or claim.top.agent.runtime == "cloud" or isinstance(tool, TaskTool):
        return False
    return not folders.is_shared(folders.workspace_of(claim.log.agent, claim.log.id), claim.log.id)


async def put_up(journal: Journal, action: Action, ask: ApprovalRequested) -> None:
    claim = journal.claim
    refusal = await retry_on_outage(_why_not, claim, ask)
    if not refusal:
        held = HeldFiles(claim.log.agent, claim.log.id, action.call_id)
        try:
            await _under_claim(claim, held.take)
        except OSError as error:
            refusal = f"The workspace could not be copied for it: {error.strerror}."
    if refusal:
        failed = call_results.result(action, "failed", f"This call was not put up. {refusal}")
        await journal.write(failed)
    else:
        await journal.commit(
            lambda tx, log: deferred_calls.put_up(tx, log, claim.turn_id, action, ask)
        )


def files_of(journal: Journal, action: Action) -> HeldFiles | None:
    """Return the call's copy of the workspace, if it is the call that this turn was woken for."""
    late, log = journal.turn.after_approval, journal.claim.log
    is_late = late is not None and late.call_id == action.call_id
    return HeldFiles(log.agent, log.id, action.call_id) if is_late else None


async def prepare_repeat(claim: Claim, held: HeldFiles) -> None:
    await _under_claim(claim, held.stop_earlier_runs)


async def bring_back(claim: Claim, held: HeldFiles) -> str:
    """Apply the call's changes to the workspace. Return what the model has to know of that."""
    try:
        aside = await _under_claim(claim, held.bring_back)
    except OSError as error:
        logger.exception("The files of an approved call could not be brought back")
        return f"Its changes to files may be missing from the workspace: {error.strerror}."
    if not aside:
        return ""
    places = json.dumps(aside, ensure_ascii=False)
    return f"It changed files that had changed since. Those stay, and its versions are at {places}."


async def _under_claim(claim: Claim, work: Callable[[Callable[[], None]], T]) -> T:
    """A large copy takes time, so it gets a thread that is none of those that answer requests."""
    while True:
        folders.require_shared()
        try:
            return await asyncio.to_thread(_work_under_claim, claim, work)
        except DATABASE_DOWN:
            await asyncio.sleep(_RETRY_SECONDS)


def _work_under_claim(claim: Claim, work: Callable[[Callable[[], None]], T]) -> T:
    with closing(connection):
        try:
            return work(partial(_require, claim))
        except OSError:
            _require(claim)  # It is no fault if the turn's next owner has taken the files away.
            raise


def _require(claim: Claim) -> None:
    if not Session.objects.filter(id=claim.log.id, claim=claim.token).exists():
        raise LostClaim


def _why_not(claim: Claim, ask: ApprovalRequested) -> str:
    """A model that is asked for news tends to call again, and both requests could be approved."""
    queued = Turn.objects.filter(session_id=claim.log.id, state__in=turn_end.OPEN)
    to_run = Q(call_id__in=queued.exclude(uid=claim.turn_id).values("after_approval"))
    unfinished = Q(decision="") | (Q(decision="approve") & to_run)
    rows = list(Approval.objects.filter(unfinished, session_id=claim.log.id, wait=False))
    for row in rows:
        inputs = [json.loads(each) for each in (row.input, row.requested_input) if each]
        if (row.tool_name, row.requester) == (ask.tool_name, ask.requester) and ask.input in inputs:
            return f"The same call is the request {row.call_id}. You will be told when that ends."
    if len(rows) >= MOST_PENDING:
        return f"This conversation has {MOST_PENDING} open requests, which is the limit."
    return ""
