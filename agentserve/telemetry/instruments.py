"""The metrics of the GenAI conventions, with the bucket bounds that those advise.

Backends read either the current names or those of version 1.41, so a model call is sent as both.
"""

from typing import Any

from opentelemetry.metrics import Histogram, Meter

from agentserve.telemetry.spans import AGENT, CHAT, TOOL, SpanData

_CALL_SECONDS = [0.01 * 2**n for n in range(14)]
_TURN_SECONDS = [0.1 * 2**n for n in range(13)]
_TOKENS = [4.0**n for n in range(14)]
_TOKEN_KINDS = ("input", "output", "cache_read.input", "cache_write.input")
_INFERENCE = "gen_ai.client.inference"

_ALWAYS = ("gen_ai.agent.name", "error.type", "agentserve.eval")
_LABELS = {
    AGENT: _ALWAYS,
    CHAT: (*_ALWAYS, "gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.request.model"),
    TOOL: (*_ALWAYS, "gen_ai.tool.name", "gen_ai.tool.type"),
}


class Instruments:
    def __init__(self, meter: Meter) -> None:
        def histogram(name: str, unit: str, bounds: list[float]) -> Histogram:
            return meter.create_histogram(name, unit, explicit_bucket_boundaries_advisory=bounds)

        def for_calls(name: str) -> list[Histogram]:
            families = (_INFERENCE, "gen_ai.client.operation")
            return [histogram(f"{family}.{name}", "s", _CALL_SECONDS) for family in families]

        self.durations = {
            AGENT: [histogram("gen_ai.invoke_agent.duration", "s", _TURN_SECONDS)],
            CHAT: for_calls("duration"),
            TOOL: [histogram("gen_ai.execute_tool.duration", "s", _CALL_SECONDS)],
        }
        self.first_chunk = for_calls("time_to_first_chunk")
        self.usage = {
            kind: meter.create_counter(f"{_INFERENCE}.usage.{kind}_tokens", "{token}")
            for kind in _TOKEN_KINDS
        }
        self.tokens_per_call = {
            kind: histogram(f"{_INFERENCE}.operation.{kind}_tokens", "{token}", _TOKENS)
            for kind in ("input", "output")
        }
        self.tokens = histogram("gen_ai.client.token.usage", "{token}", _TOKENS)
        self.cost = meter.create_counter("agentserve.cost", "{USD}", "Estimated cost of models.")

    def record(self, step: SpanData) -> None:
        if step.operation not in _LABELS:
            return
        known = step.attributes
        labels: dict[str, Any] = {n: known[n] for n in _LABELS[step.operation] if known.get(n)}
        for duration in self.durations[step.operation]:
            duration.record((step.end - step.start).total_seconds(), labels)
        if step.operation != CHAT:
            return
        for kind, counter in self.usage.items():
            count = known.get(f"gen_ai.usage.{kind}_tokens")
            if count:
                counter.add(count, labels | {"gen_ai.token.modality": "unknown"})
            if count and kind in self.tokens_per_call:
                self.tokens_per_call[kind].record(count, labels)
                self.tokens.record(count, labels | {"gen_ai.token.type": kind})
        if (waited := known.get("gen_ai.response.time_to_first_chunk")) is not None:
            for first_chunk in self.first_chunk:
                first_chunk.record(waited, labels)
        if (usd := known.get("agentserve.cost_usd")) is not None:
            self.cost.add(usd, labels)
