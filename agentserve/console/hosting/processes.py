"""How an agent's process is doing on each node."""

from datetime import UTC, datetime
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from agentserve.console.hosting.agents import AgentSummary, find_agent
from agentserve.console.hosting.base import VIEW
from agentserve.console.pages import require
from agentserve.host.parent.status import HostStatus
from sessions import nodes
from sessions.turns.runner import runner


def section(request: HttpRequest, slug: str) -> HttpResponse:
    require(request, VIEW)
    agent = find_agent(request, slug)
    return render(request, "hosting/agents/processes.html", {"agent": agent, **state(agent)})


def state(agent: AgentSummary) -> dict[str, Any]:
    """Other nodes' figures are those of their last renewal, a few seconds old."""
    others = nodes.alive().exclude(id=runner.node).order_by("started_at")
    reports = [(runner.node, "this one", nodes.own_hosts(), nodes.own_load_problems())]
    reports += [(node.id, node.host, node.hosts, node.load_problems) for node in others]
    rows = [
        _row(node, where, hosts.get(agent.slug, {}), problems.get(agent.slug, ""))
        for node, where, hosts, problems in reports
        if agent.slug in hosts or (agent.slug in problems and node != runner.node)
    ]
    return {"processes": rows, "has_other_nodes": len(reports) > 1}


def _row(node: str, where: str, stored: dict[str, Any], problem: str) -> dict[str, Any]:
    status = HostStatus.from_stored(stored)
    if problem:
        state = ("does not load", "bad")
    elif status.is_backing_off:
        state = ("keeps failing", "bad")
    else:
        state = ("running", "good") if status.memory_by_pid else ("idle", "plain")
    return {
        "node": node,
        "where": where,
        "state": state,
        "status": status,
        "problem": problem if node != runner.node else "",
        "memory_mb": status.memory_bytes / 2**20,
        "failed_at": datetime.fromtimestamp(status.failed_at, UTC),
        "blocked_at": datetime.fromtimestamp(status.blocked_at, UTC),
    }
