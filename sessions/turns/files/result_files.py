"""Stores the files that a tool has returned, and logs them with its result."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from agentserve.config import get_config
from agentserve.harness.calls.execution import CallOutcome
from agentserve.sdk.events import Action, ActionResult, FileCreated, FileRef
from agentserve.sdk.files import File
from agentserve.web.pool import in_pool
from sessions.attachments import storage
from sessions.attachments.uploads import as_megabytes
from sessions.lifecycle import call_results, subagents
from sessions.log.transaction import Log, Transaction

_MOST_FILES = 100

logger = logging.getLogger("agentserve.turns")


def within_limits(action: Action, outcome: CallOutcome) -> CallOutcome:
    most = get_config().max_tool_file_bytes
    if len(outcome.files) <= _MOST_FILES and sum(file.size for file in outcome.files) <= most:
        return outcome
    limits = f"{_MOST_FILES} files and {as_megabytes(most)} for one call"
    return _without_files(action, outcome, f"are past the limits of {limits}")


async def stored_result(
    agent: str, action: Action, outcome: CallOutcome
) -> tuple[ActionResult, list[FileCreated]]:
    """Return the result, and an event for each file that is not private."""
    refs: list[FileRef] = []
    if outcome.files and (outcome := within_limits(action, outcome)).files:
        try:
            refs = await in_pool(_store, agent, outcome.files)
        except Exception:  # Each storage has errors of its own, and the call needs its result.
            logger.exception("The files of tool %s could not be stored", action.tool_name)
            outcome = _without_files(action, outcome, "could not be stored")
    created = [
        FileCreated(**dict(ref), call_id=action.call_id)
        for ref, file in zip(refs, outcome.files, strict=True)
        if not file.private
    ]
    took = outcome.duration_ms
    result = call_results.result(action, outcome.status, outcome.output, duration_ms=took)
    return result.model_copy(update={"files": refs}) if refs else result, created


def announce(tx: Transaction, log: Log, turn_id: str, created: Sequence[FileCreated]) -> None:
    for event in created:
        log.append(turn_id, event)
        subagents.relay_file(tx, log, event)


def _store(agent: str, files: Sequence[File]) -> list[FileRef]:
    return [storage.store(agent, file) for file in files]


def _without_files(action: Action, outcome: CallOutcome, why: str) -> CallOutcome:
    told = f"{action.tool_name} did run, but its files {why}."
    return replace(outcome, status="failed", output=told, files=())
