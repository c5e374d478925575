"""OpenTelemetry's SDK, set up for one `Export`. It sends from threads of its own."""

import os
import threading
import uuid
from datetime import UTC, datetime, timedelta

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision, ParentBasedTraceIdRatio
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agentserve import __version__
from agentserve.loader.declarations.telemetry import Collector, Export, header_names
from agentserve.telemetry.instruments import Instruments
from agentserve.telemetry.spans import CHAT, SpanData, span_id, trace_id

SCOPE = "agentserve"

_EPOCH = datetime.fromtimestamp(0, UTC)
_SPANS_WITH_CONTENT_A_BATCH = 64


class Pipeline:
    def __init__(self, export: Export) -> None:
        self.content = export.content
        # Counts are totals of one pipeline, so two must not pass for the same source.
        own = {"service.version": __version__, "service.instance.id": str(uuid.uuid4())}
        resource = Resource.create(own | dict(export.resource))
        ratio, self._ids = export.sample_ratio, _PlannedIds()
        sampler = None if ratio is None else ParentBasedTraceIdRatio(ratio)
        # At exit the SDK would wait for a dead collector.
        self.tracers = TracerProvider(
            sampler, resource, shutdown_on_exit=False, id_generator=self._ids
        )
        self.processor: BatchSpanProcessor | None = None
        if export.traces:
            large = export.content and not os.environ.get("OTEL_BSP_MAX_EXPORT_BATCH_SIZE")
            spans = OTLPSpanExporter(export.traces.url, headers=_headers("TRACES", export.traces))
            batch = _SPANS_WITH_CONTENT_A_BATCH if large else None
            self.processor = BatchSpanProcessor(spans, max_export_batch_size=batch)
            self.tracers.add_span_processor(self.processor)
        readers = []
        if export.metrics:
            points = OTLPMetricExporter(
                export.metrics.url, headers=_headers("METRICS", export.metrics)
            )
            readers.append(PeriodicExportingMetricReader(points))
        self.meters = MeterProvider(readers, resource, shutdown_on_exit=False)
        self.sends_traces = export.traces is not None
        self._tracer = self.tracers.get_tracer(SCOPE, __version__)
        self._instruments = Instruments(self.meters.get_meter(SCOPE, __version__))

    def samples(self, parent: Context, top_turn_id: str) -> bool:
        """Whether a turn under `parent` has its spans sent. Every process would say the same."""
        number = trace_number(parent, top_turn_id)
        verdict = self.tracers.sampler.should_sample(parent, number, "")
        return self.sends_traces and verdict.decision is Decision.RECORD_AND_SAMPLE

    def send(self, step: SpanData, parent: Context, top_turn_id: str) -> Context:
        """Hand a step to the exporters, and return the context of the steps inside it."""
        self._instruments.record(step)
        if not self.sends_traces:
            return parent
        attributes = {name: value for name, value in step.attributes.items() if value is not None}
        kind = trace.SpanKind.CLIENT if step.operation == CHAT else trace.SpanKind.INTERNAL
        self._ids.planned = trace_id(top_turn_id), span_id(step.key)
        span = self._tracer.start_span(
            step.name, parent, kind, attributes, start_time=_nanoseconds(step.start)
        )
        for name, at, details in step.notes:
            span.add_event(name, details, _nanoseconds(at))
        if "error.type" in attributes:
            span.set_status(trace.StatusCode.ERROR, attributes.get("agentserve.failure.message"))
        span.end(_nanoseconds(step.end))
        return trace.set_span_in_context(span, parent)

    def close(self) -> list[threading.Thread]:
        """Send what is left, on threads that nobody has to wait for."""
        closings = (self.tracers.shutdown, self.meters.shutdown)
        threads = [threading.Thread(target=each, name="otel-end", daemon=True) for each in closings]
        for thread in threads:
            thread.start()
        return threads


def caller_context(traceparent: str) -> Context:
    return TraceContextTextMapPropagator().extract({"traceparent": traceparent}, Context())


def trace_number(parent: Context, top_turn_id: str) -> int:
    return trace.get_current_span(parent).get_span_context().trace_id or trace_id(top_turn_id)


class _PlannedIds(RandomIdGenerator):
    """Ids come from the log, so that a tool's spans can name a parent that is not sent yet."""

    planned = 0, 0

    def generate_trace_id(self) -> int:
        return self.planned[0]

    def generate_span_id(self) -> int:
        return self.planned[1]


def _headers(signal: str, collector: Collector) -> dict[str, str]:
    """The SDK adds the process's headers, which may be meant for another collector. Blank them."""
    return dict.fromkeys(header_names(signal, os.environ), "") | dict(collector.headers)


def _nanoseconds(at: datetime) -> int:
    return (at - _EPOCH) // timedelta(microseconds=1) * 1000
