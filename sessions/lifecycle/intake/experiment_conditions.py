"""Which experiments a new session may join. A `when` is the author's, so no writer waits for it."""

import asyncio
import logging

from agentserve.harness.calls.execution import Raised, TimedOut, supervise
from agentserve.harness.calls.threads import AuthorCall
from agentserve.loader import Project
from agentserve.sdk.experiments import NewSession

logger = logging.getLogger("agentserve.experiments")

_SECONDS = 2


async def eligible(project: Project, session: NewSession, eval: str) -> list[str]:
    if eval or not project.experiments:
        return []
    verdicts = await asyncio.gather(
        *(_holds(project, each, session) for each in project.experiments)
    )
    return [name for name, holds in zip(project.experiments, verdicts, strict=True) if holds]


def eligible_now(project: Project, session: NewSession, eval: str) -> list[str]:
    """`eligible`, for a thread with no event loop."""
    if any(each.when for each in project.experiments.values()):
        return asyncio.run(eligible(project, session, eval))
    return [] if eval else list(project.experiments)


async def _holds(project: Project, name: str, session: NewSession) -> bool:
    when, about = project.experiments[name].when, {"agent": project.slug}
    try:
        return when is None or bool(await supervise(AuthorCall(when, session), _SECONDS))
    except TimedOut:
        text = "The `when` of experiment %s took over %g s, so the session is left out"
        logger.warning(text, name, _SECONDS, extra=about)
    except Exception as error:
        text = "The `when` of experiment %s raised, so the session is left out"
        cause = error.error if isinstance(error, Raised) else error
        logger.error(text, name, exc_info=cause, extra=about)
    return False
