"""Makes a session's checkouts before a turn's first step, and tells the model of them."""

import asyncio
from dataclasses import replace

from agentserve.cloud.checkouts import Checkout, checkouts_of
from agentserve.loader import Project
from agentserve.sdk.events import TurnProgress
from agentserve.sdk.tools.decorator import ToolError
from sessions.turns.journal import Journal
from sessions.turns.loop import TurnFailure
from sessions.turns.services import Services, session_info
from sessions.workspaces.folders import workspace_of


async def check_out(journal: Journal, services: Services) -> Project:
    """Return the turn's project, with instructions that say where each checkout is."""
    try:
        checkouts = await _make_checkouts(journal, services)
    except ToolError as error:
        raise TurnFailure("checkout_failed", str(error)) from None
    project = journal.claim.project
    told = [project.instructions, *map(_introduction, checkouts)]
    return replace(project, instructions="\n\n".join(told))


async def _make_checkouts(journal: Journal, services: Services) -> list[Checkout]:
    claim, log = journal.claim, journal.claim.log
    workspace = workspace_of(log.agent, log.top_id)
    session = session_info(log, claim.sender, claim.user)
    ctx = services.context(claim.top, session, claim.turn_id, workspace)
    checkouts = await checkouts_of(claim.top, ctx)
    for checkout in checkouts:
        # A subagent works in what its parent made, while other subagents' commands run.
        if not log.subagent and not await asyncio.to_thread(checkout.is_made):
            text = f"Checking out {checkout.ref or 'the default branch'} of {checkout.url}"
            await journal.write(TurnProgress(text=text))
            await checkout.make()
    return checkouts


def _introduction(checkout: Checkout) -> str:
    """It names no URL and no commit, so that the prompt is the same for a replay."""
    place = f"The folder {checkout.folder}/" if checkout.folder else "The workspace"
    ref = checkout.ref or "its default branch"
    return f"{place} is a Git checkout of the repository {checkout.name}, at {ref}."
