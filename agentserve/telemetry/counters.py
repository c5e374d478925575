"""Counts what this process commits, so that /metrics never has to add up the database."""

import json
import threading
from bisect import bisect_left
from collections import defaultdict
from typing import Any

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

# A figure's name, and its labels' values. The first label is always the agent.
Key = tuple[str, tuple[str, ...]]


class Counters:
    def __init__(self) -> None:
        self._sums: dict[Key, float] = defaultdict(float)
        self._buckets: dict[Key, list[int]] = defaultdict(lambda: [0] * (len(BOUNDS) + 1))
        self._names: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._lock = threading.Lock()

    def snapshot(self) -> tuple[dict[Key, float], dict[Key, list[int]]]:
        with self._lock:
            return dict(self._sums), {key: list(counts) for key, counts in self._buckets.items()}

    def count(self, tx: Transaction) -> None:
        with self._lock:
            for ended in tx.ended:
                agent = ended.log.agent
                self._sums["turns", (agent, ended.failure or "completed")] += 1
                self._time(("turn_duration_seconds", (agent,)), ended.run_ms)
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
                self._sums["approvals", (log.agent, tool, decision)] += 1

    def _model_call(self, agent: str, reply: dict[str, Any]) -> None:
        if not (reply["model"] or reply["usage"]["inputTokens"]):
            return  # A compaction without a model.
        labels = agent, self._name(agent, "model", reply["model"] or OTHER)
        self._time(("model_call_duration_seconds", labels), reply["durationMs"])
        for kind, field in _TOKENS.items():
            self._sums["tokens", (*labels, kind)] += reply["usage"][field]
        if reply["costUsd"] is not None:
            self._sums["cost_usd", labels] += reply["costUsd"]

    def _tool_call(self, log: Log, result: dict[str, Any]) -> None:
        name, seen = result["toolName"], self._names[log.agent, "tool"]
        if name in seen or result["stubbed"] or name in tools_of(log.agent, log.subagent):
            name = self._name(log.agent, "tool", name)
        else:
            name = OTHER if len(seen) >= MOST_NAMES else UNKNOWN_TOOL
        self._sums["tool_calls", (log.agent, name, result["status"])] += 1
        self._time(("tool_call_duration_seconds", (log.agent, name)), result["durationMs"])

    def _name(self, agent: str, label: str, name: str) -> str:
        seen = self._names[agent, label]
        if len(seen) < MOST_NAMES:
            seen.add(name)
        return name if name in seen else OTHER

    def _time(self, key: Key, milliseconds: int) -> None:
        self._sums[key] += milliseconds / 1000
        self._buckets[key][bisect_left(BOUNDS, milliseconds / 1000)] += 1


tally = Counters()
