"""Counts what this process commits, so that /metrics never has to add up the database."""

import json
import threading
from collections import defaultdict
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram

from agentserve.sdk import events
from agentserve.telemetry.spans import UNKNOWN_TOOL, tools_of
from sessions.log.transaction import Log, Transaction

BOUNDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
# Deployments and MCP servers can bring new names without end.
MOST_NAMES = 200
OTHER = "(other)"

_COUNTED = frozenset(
    shape.type
    for shape in (
        events.MessageCompleted,
        events.CompactionCompleted,
        events.ActionStarted,
        events.ApprovalResolved,
        events.ActionResult,
    )
)
_TOKENS = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_read": "cacheReadTokens",
    "cache_write": "cacheWriteTokens",
}


class Counters:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, ["agent", *labels], "agentserve", registry=registry)

        def timer(name: str, about: str, *labels: str) -> Histogram:
            name = f"agentserve_{name}_duration_seconds"
            return Histogram(name, about, ["agent", *labels], registry=registry, buckets=BOUNDS)

        self.turns = counter(
            "turns", "Turns that ended, by `completed` or the failure's code.", "status"
        )
        self._tool_calls = counter("tool_calls", "Tool calls that ended.", "tool", "status")
        self._approvals = counter("approvals", "Approvals that were settled.", "tool", "decision")
        self._tokens = counter(
            "tokens", "Tokens. The two cache types are parts of `input`.", "model", "type"
        )
        self._token_series = cache(self._tokens.labels)  # Finding one takes longer than counting.
        self._cost = counter(
            "cost_usd", "Estimated cost of the models that have a known price.", "model"
        )
        self._turn_time = timer("turn", "A turn's running time, without time queued or parked.")
        self._model_time = timer("model_call", "The time to a model's whole reply.", "model")
        self._tool_time = timer("tool_call", "A tool's running time.", "tool")
        self._names: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._lock = threading.Lock()

    def count(self, tx: Transaction) -> None:
        with self._lock:
            for ended in tx.ended:
                agent = ended.log.agent
                self.turns.labels(agent, ended.failure or "completed").inc()
                self._turn_time.labels(agent).observe(ended.run_ms / 1000)
            for log in tx.logs.values():
                records = [record for record in log.fresh if record.type in _COUNTED]
                # A fork's first events are copies, and were counted when they happened.
                if records and not any(r.type == events.SessionForked.type for r in log.fresh):
                    for record in records:
                        self._read(log, record.type, json.loads(record.data))

    def _read(self, log: Log, kind: str, data: dict[str, Any]) -> None:
        if "usage" in data:
            self._model_call(log.agent, data)
        elif kind == events.ActionResult.type:
            self._tool_call(log, data)
        elif not data.get("childSessionId"):
            # Only a real tool is started or approved, even if an MCP server has it.
            tool = self._name(log.agent, "tool", data["toolName"])
            if decision := data.get("decision"):
                self._approvals.labels(log.agent, tool, decision).inc()

    def _model_call(self, agent: str, reply: dict[str, Any]) -> None:
        if not (reply["model"] or reply["usage"]["inputTokens"]):
            return  # A compaction without a model.
        labels = agent, self._name(agent, "model", reply["model"] or OTHER)
        self._model_time.labels(*labels).observe(reply["durationMs"] / 1000)
        # A counter refuses a negative amount, and the counts are a provider's.
        for kind, field in _TOKENS.items():
            self._token_series(*labels, kind).inc(max(reply["usage"][field], 0))
        if reply["costUsd"] is not None:
            self._cost.labels(*labels).inc(max(reply["costUsd"], 0))

    def _tool_call(self, log: Log, result: dict[str, Any]) -> None:
        name, seen = result["toolName"], self._names[log.agent, "tool"]
        if name in seen or result["stubbed"] or name in tools_of(log.agent, log.subagent):
            name = self._name(log.agent, "tool", name)
        else:
            name = OTHER if len(seen) >= MOST_NAMES else UNKNOWN_TOOL
        self._tool_calls.labels(log.agent, name, result["status"]).inc()
        self._tool_time.labels(log.agent, name).observe(result["durationMs"] / 1000)

    def _name(self, agent: str, label: str, name: str) -> str:
        seen = self._names[agent, label]
        if len(seen) < MOST_NAMES:
            seen.add(name)
        return name if name in seen else OTHER


tally = Counters()
