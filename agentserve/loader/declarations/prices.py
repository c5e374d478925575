"""Refuses an agent whose `usd_per_session` could not hold, because a model has no price."""

from agentserve.agent_files.problems import ProblemReport
from agentserve.loader.project import Project


def check_prices(project: Project, file: str, report: ProblemReport) -> None:
    """The limit covers every model that a session can reach without leaving its agent."""
    if project.agent.limits.usd_per_session is None:
        return
    from agentserve.providers import prices  # Slow, and few agents need it to load.

    reachable = project.reachable_models
    for name in dict.fromkeys(m.id for m in reachable if not prices.rates(m, project.env).known):
        report.error(file, None, prices.why_unlimited(name))
