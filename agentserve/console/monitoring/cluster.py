"""The page of nodes, queues and leases. It reads the database, so any node shows the same."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import Case, Count, F, Min, Q, When
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django_q.models import OrmQ

from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.console import display
from agentserve.console.pages import render_page, require
from agentserve.jobs import alarms, queue_names
from channels_app.models import Delivery, Lease
from sessions import nodes
from sessions.lifecycle import turn_end
from sessions.lifecycle.upkeep.recovery import HELD
from sessions.models import Node, Turn
from sessions.turns.runner import runner

PERMISSION = "agent_sessions.view_node"

Row = dict[str, Any]

_SHOWN_WHEN_DEAD = timedelta(hours=1)
_SHOWN_TURNS = 20
_OPEN = {*HELD, *turn_end.OPEN}
_ROLES = {(True, True): "Requests and turns", (True, False): "Requests", (False, True): "Worker"}


@dataclass(frozen=True)
class _Clock:
    """The database's time, by which leases run out."""

    now: datetime

    def since(self, moment: datetime | None) -> str:
        return _span(self.now - moment if moment else None)

    def left(self, until: datetime) -> str:
        return _span(until - self.now) if until > self.now else ""


def page(request: HttpRequest) -> HttpResponse:
    require(request, PERMISSION)
    clock = _Clock(_now())
    recent = Node.objects.filter(seen_at__gt=clock.now - _SHOWN_WHEN_DEAD).order_by("started_at")
    held = Turn.objects.filter(state__in=HELD)
    running = dict(held.values_list("node").annotate(Count("id")))
    shown = {node.id: _node(node, running.get(node.id, 0), clock) for node in recent}
    turns = list(
        held.order_by("id").values("uid", "id", "agent", "node", "started_at")[:_SHOWN_TURNS]
    )
    listeners = Lease.objects.filter(expires_at__gt=clock.now - _SHOWN_WHEN_DEAD)
    return render_page(
        request,
        "cluster",
        "Cluster",
        alone=not get_config().database_url,
        nodes=sorted(shown.values(), key=lambda row: not row["lease"]),
        turns=_turn_queues([row["node"] for row in shown.values() if row["lease"]], clock),
        jobs=_job_queues(clock),
        deliveries=_delivery_queues(clock),
        leases=[
            *(_listener(lease, clock) for lease in listeners.order_by("agent", "channel")),
            *(_turn(turn, shown, clock) for turn in turns),
        ],
        more_turns=max(sum(running.values()) - len(turns), 0),
    )


def _now() -> datetime:
    if connection.vendor != "postgresql":
        return timezone.now()
    with connection.cursor() as cursor:
        cursor.execute("SELECT statement_timestamp()")
        now: datetime = cursor.fetchone()[0]
    return now


def _span(span: timedelta | None) -> str:
    if span is None:
        return display.duration(None)
    seconds = max(round(span.total_seconds()), 0)
    if seconds >= 2 * 86_400:
        return f"{span.days} days"
    return display.duration(1000 * seconds) if seconds >= 60 else f"{seconds} s"


def _node(node: Node, running: int, clock: _Clock) -> Row:
    lease = clock.left(node.seen_at + timedelta(seconds=get_config().lease_seconds))
    state = ("has a problem", "bad") if node.problem else ("up", "good")
    return {
        "node": node,
        "is_this": node.id == runner.node,
        "role": _ROLES.get((node.requests, node.turns), ""),
        "state": state if lease else ("silent", "wait"),
        "age": clock.since(node.started_at) if lease else "",
        "silence": clock.since(node.seen_at),
        "lease": lease,
        "running": running,
    }


def _turn_queues(alive: list[Node], clock: _Clock) -> list[Row]:
    # A turn that goes on after an approval has waited only since its session last changed.
    began = Case(When(started_at=None, then=F("created_at")), default=F("session__updated_at"))
    ready = Turn.objects.filter(state=Turn.State.READY).values_list("agent")
    oldest = dict(ready.annotate(since=Min(began)))
    found = Turn.objects.filter(state__in=_OPEN).values_list("agent", "state")
    counts = Counter({(agent, state): n for agent, state, n in found.annotate(Count("id"))})
    projects = catalog.projects()
    rows = []
    for agent in sorted({*projects, *(agent for agent, _ in counts)}):
        pool = nodes.pool_of(projects[agent]) if agent in projects else None
        rows.append(
            {
                "agent": agent,
                "pool": pool,
                "nodes": pool and sum(node.runs(agent, pool) for node in alive),
                "running": sum(counts[agent, state] for state in HELD),
                **{state: counts[agent, state] for state in ("ready", "behind", "parked")},
                "oldest": clock.since(oldest.get(agent)),
            }
        )
    return rows


def _job_queues(clock: _Clock) -> list[Row]:
    """A job that a node has taken is under its queue's name, then `@` and the node's."""
    due = Q(lock__lte=clock.now)
    found = OrmQ.objects.exclude(key__startswith=alarms.PREFIX).values_list("key")
    queues: dict[str, Row] = {}
    for key, total, waiting, since in found.annotate(
        total=Count("id"), waiting=Count("id", filter=due), since=Min("lock", filter=due)
    ):
        name = _queue_name(key.partition("@")[0])
        row = queues.setdefault(name, {"name": name, "running": 0, "waiting": 0, "times": []})
        row["running"] += total - waiting
        row["waiting"] += waiting
        row["times"] += [since] if since else []
    return [
        row | {"oldest": clock.since(min(row["times"], default=None))}
        for _, row in sorted(queues.items())
    ]


def _queue_name(route: str) -> str:
    if route.startswith(queue_names.AGENT):
        return f"Builds and evals of {route.removeprefix(queue_names.AGENT)}"
    return "For any node"


def _delivery_queues(clock: _Clock) -> list[Row]:
    waiting = Q(status=Delivery.Status.WAITING)
    due = waiting & Q(due_at__lte=clock.now)
    found = Delivery.objects.filter(status__in=Delivery.OPEN).values("agent").order_by("agent")
    counted = found.annotate(
        running=Count("id", filter=~waiting),
        due=Count("id", filter=due),
        later=Count("id", filter=waiting & Q(due_at__gt=clock.now)),
        since=Min("due_at", filter=due),
    )
    return [{**row, "oldest": clock.since(row["since"])} for row in counted]


def _listener(lease: Lease, clock: _Clock) -> Row:
    return {
        "work": lease.work,
        "name": lease.channel,
        "agent": lease.agent,
        "node": lease.node,
        "age": clock.since(lease.since),
        "lease": clock.left(lease.expires_at),
        "fault": lease.text if lease.state == "error" else "",
    }


def _turn(turn: Any, shown: dict[str, Row], clock: _Clock) -> Row:
    """A turn has no lease of its own. It is held for as long as its node's lasts."""
    return {
        "work": "Turn",
        "name": turn["uid"],
        "turn": turn["id"],
        "agent": turn["agent"],
        "node": turn["node"],
        "age": clock.since(turn["started_at"]),
        "lease": shown.get(turn["node"], {}).get("lease", ""),
    }
