"""The admin's first page: what the agents did over a span, and what they are doing now."""

from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse

from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.console import display
from agentserve.console.dashboard import statistics
from agentserve.console.dashboard.statistics import Activity, Decisions, Totals
from agentserve.console.monitoring import spend
from agentserve.console.pages import render_page, require

# More colours than this cannot be told apart, so quieter agents are drawn as one.
_SERIES = 6


def page(request: HttpRequest) -> HttpResponse:
    chosen = request.GET.get("range", "")
    chosen = chosen if chosen in statistics.SPANS else "24h"
    since = statistics.SPANS[chosen].since()
    starts = statistics.SPANS[chosen].starts(since)
    agents = {slug: Activity() for slug in catalog.mounts} | statistics.activity(since, starts)
    agents = dict(sorted(agents.items(), key=lambda item: (-item[1].total.turns, item[0])))
    active = {slug: activity for slug, activity in agents.items() if activity.steps}
    return render_page(
        request,
        "dashboard",
        "Dashboard",
        spans=statistics.SPANS,
        chosen=chosen,
        single=get_config().mode == "single",
        now=statistics.right_now(),
        overall=_summary(_merge(list(active.values()))),
        agents=[_summary(activity) | _status(slug) for slug, activity in agents.items()],
        approvals=_approvals(statistics.decisions(since)),
        budgets=spend.monthly_budgets(),
        broken=[mount for mount in catalog.listed() if mount.problems],
        charts={"starts": list(starts), "series": _series(active, starts)},
    )


def now(request: HttpRequest) -> HttpResponse:
    require(request, "agent_sessions.view_turn")
    return JsonResponse(statistics.right_now())


def _summary(activity: Activity) -> dict[str, Any]:
    total = activity.total
    return {
        "total": total,
        "median": display.duration(statistics.percentile(activity.run_times, 50)),
        "p95": display.duration(statistics.percentile(activity.run_times, 95)),
        "cost": display.dollars(total.known_usd, total.unpriced),
    }


def _approvals(agents: dict[str, Decisions]) -> dict[str, Any] | None:
    if not agents:
        return None
    overall = Decisions(
        sum(each.approved for each in agents.values()),
        sum(each.denied for each in agents.values()),
        sum(each.expired for each in agents.values()),
        [found for each in agents.values() for found in each.waits],
    )
    rows = [{"slug": slug, **_waiting(each)} for slug, each in sorted(agents.items())]
    return {**_waiting(overall), "agents": rows}


def _waiting(decisions: Decisions) -> dict[str, Any]:
    share = decisions.denied / decisions.decided if decisions.decided else None
    return {
        "total": decisions,
        "median": _wait(statistics.percentile(decisions.waits, 50)),
        "p95": _wait(statistics.percentile(decisions.waits, 95)),
        "denied": "\N{EN DASH}" if share is None else f"{share:.0%}",
    }


def _wait(milliseconds: int | None) -> str:
    """Waits are counted in whole seconds."""
    return "< 1 s" if milliseconds == 0 else display.duration(milliseconds).replace(".0 s", " s")


def _status(slug: str) -> dict[str, Any]:
    mount = catalog.mounts.get(slug)
    if mount is None:
        return {"slug": slug, "flag": "not served"}
    flag = "stopped" if mount.stopped else "" if mount.project else "does not load"
    return {"slug": slug, "flag": flag}


def _merge(activities: list[Activity]) -> Activity:
    starts = {start for activity in activities for start in activity.steps}
    return Activity(
        {
            start: Totals.of(a.steps[start] for a in activities if start in a.steps)
            for start in starts
        },
        [found for activity in activities for found in activity.run_times],
    )


def _series(agents: dict[str, Activity], starts: range) -> list[dict[str, Any]]:
    drawn = list(agents.items())
    if len(drawn) > _SERIES:
        rest = [activity for _, activity in drawn[_SERIES - 1 :]]
        drawn[_SERIES - 1 :] = [(f"{len(rest)} others", _merge(rest))]
    series = []
    for name, activity in drawn:
        steps = [activity.steps.get(start) or Totals() for start in starts]
        series.append(
            {
                "name": name,
                "turns": [step.turns for step in steps],
                "failures": [step.failures for step in steps],
                "latency": [step.mean_ms for step in steps],
                "cost": [step.known_usd or (None if step.unpriced else 0) for step in steps],
            }
        )
    return series
