"""Refuses an agent whose money limits could not hold, because a model has no price."""

from agentserve.agent_files.problems import ProblemReport
from agentserve.loader.project import Project


def check_prices(project: Project, file: str, report: ProblemReport) -> None:
    """A limit covers every model that a session can reach without leaving its agent."""
    agent = project.agent
    # A subagent's budgets for a day or a month are ignored.
    options = ["usd_per_session"] + ["usd_per_month", "usd_per_user_day"] * (not project.subagent)
    limits = [option for option in options if getattr(agent.limits, option)]
    if agent.users and agent.users.visitors and not project.subagent:
        limits.append("the daily budget that visitors always have")
    if not limits:
        return
    from agentserve.providers.pricing import prices  # Slow, and few agents need it to load.

    reachable = project.reachable_models
    for name in dict.fromkeys(m.id for m in reachable if not prices.rates(m, project.env).known):
        report.error(file, None, prices.why_unlimited(limits[0], name))
