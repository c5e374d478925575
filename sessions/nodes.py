"""The servers and workers that share a database: their pools and their leases."""

import os
import socket
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from agentserve import __version__, node_health
from agentserve.catalog import catalog
from agentserve.config import Pool, get_config
from agentserve.loader import Project
from agentserve.masking.maskers import for_agent
from agentserve.text.sanitize import clean
from sessions.models import Node

# What keeps this node from doing its work, by topic. Operators see it in the node's row.
problems: dict[str, str] = {}

_STARTED_AT = timezone.now()
_peers: list[Node] = []


def pool_of(project: Project) -> Pool:
    """Say which nodes run an agent's turns, those of its subagents too."""
    return "cloud" if project.agent.runtime == "cloud" else "default"


def own_pools() -> frozenset[Pool]:
    return get_config().pools if get_config().turns and not node_health.faults else frozenset()


def own_hosts() -> dict[str, dict[str, Any]]:
    return {slug: status.to_store() for slug, status in catalog.host_reports().items()}


def own_load_problems() -> dict[str, str]:
    # A deployment with no generation yet has a problem that names no file.
    return {
        slug: clean(for_agent(slug).mask("; ".join(map(str, mount.problems))))[:2000]
        for slug, mount in catalog.mounts.items()
        if mount.deployed and not mount.project and any(each.file for each in mount.problems)
    }


def does_not_load(agent: str, node: str, problem: str) -> str:
    return f"{agent} does not load on the node {node}: {problem}"


def alive() -> QuerySet[Node]:
    return Node.objects.filter(seen_at__gt=Now() - timedelta(seconds=get_config().lease_seconds))


def renew_lease(node: str, url: str) -> None:
    config = get_config()
    row = {
        "seen_at": Now(),
        "started_at": _STARTED_AT,
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "url": url,
        "release": __version__,
        "turns": config.turns,
        "requests": config.requests,
        "agents": sorted(config.agents),
        "loaded": sorted(catalog.projects()),
        "load_problems": own_load_problems(),
        "hosts": own_hosts(),
        "pools": sorted(own_pools()),
        "problem": " ".join(problems.copy().values()),
    }
    if not Node.objects.filter(id=node).update(**row):
        # A replaced container never comes back under its id.
        Node.objects.filter(seen_at__lt=Now() - timedelta(days=1)).delete()
        Node.objects.create(id=node, **row)
    _peers.clear()


def leave(node: str) -> None:
    Node.objects.filter(id=node).delete()


def why_nobody_runs(agent: str, pool: Pool) -> str | None:
    """Only a negative answer is checked in the database each time. It runs inside the writer."""
    if pool in own_pools():
        return None
    if not any(peer.runs(agent, pool) for peer in _peers):
        _peers[:] = alive()
    if any(peer.runs(agent, pool) for peer in _peers):
        return None
    advice = "`agentserve worker" + " --pool cloud" * (pool == "cloud") + "`"
    nobody = f"No node of the {pool} pool runs {agent}. Start one with {advice}."
    if not catalog.is_deployed(agent):
        return f"{nobody} The agent must be in that node's --dir, and load there."
    for peer in _peers:
        if peer.may_run(agent, pool) and agent in peer.load_problems:
            return does_not_load(agent, peer.id, peer.load_problems[agent])
    if any(peer.may_run(agent, pool) for peer in _peers):
        # A new deployment reaches a node sooner than that node's row can say so.
        return f"No worker has loaded {agent} yet."
    return nobody
