"""The agent loop, with the session's checkouts made before its first step."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import Self

from agentserve.cloud.checkouts import Checkout, checkouts_of
from agentserve.sdk.events import TurnProgress
from agentserve.sdk.tools.decorator import ToolError
from sessions.history.messages import History
from sessions.lifecycle.queue import Claim
from sessions.log.transaction import LostClaim
from sessions.turns.journal import Journal
from sessions.turns.loop import Loop, TurnFailure
from sessions.turns.services import Services, session_info
from sessions.workspaces.folders import workspace_of

logger = logging.getLogger("agentserve.cloud")


class CloudLoop(Loop):
    @classmethod
    def of(cls, claim: Claim, services: Services) -> Self:
        return cls(Journal(claim, History()), services)

    async def run_to_end(self) -> None:
        with suppress(LostClaim):
            try:
                await self.run()
            except* LostClaim:
                pass
            except* Exception:
                logger.exception("The turn failed")
                await self.fail("internal_error", "The worker failed. Its log has the cause.")

    async def _steps(self) -> None:
        log = self.journal.claim.log
        if self.project.subagent != log.subagent:
            gone = f"The agent no longer has the subagent {log.subagent}."
            raise TurnFailure("subagent_missing", gone)
        try:
            checkouts = await self._check_out()
        except ToolError as error:
            raise TurnFailure("checkout_failed", str(error)) from None
        told = [self.project.instructions, *map(_introduction, checkouts)]
        self.project = replace(self.project, instructions="\n\n".join(told))
        await super()._steps()

    async def _check_out(self) -> list[Checkout]:
        claim, log = self.journal.claim, self.journal.claim.log
        workspace = workspace_of(log.agent, log.top_id)
        session = session_info(log, claim.sender)
        ctx = self.services.context(claim.top, session, claim.turn_id, workspace)
        checkouts = await checkouts_of(claim.top, ctx)
        for checkout in checkouts:
            # A subagent works in what its parent made, while other subagents' commands run.
            if not (log.subagent or checkout.is_made()):
                text = f"Checking out {checkout.ref or 'the default branch'} of {checkout.url}"
                await self.journal.write(TurnProgress(text=text))
                await checkout.make()
        return checkouts


def _introduction(checkout: Checkout) -> str:
    """It names no URL and no commit, so that the prompt is the same for a replay."""
    place = f"The folder {checkout.folder}/" if checkout.folder else "The workspace"
    ref = checkout.ref or "its default branch"
    return f"{place} is a Git checkout of the repository {checkout.name}, at {ref}."
