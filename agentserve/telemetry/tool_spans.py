"""Gives a tool's call its place in the trace, and sends the spans that its host reports."""

from functools import partial

from opentelemetry import trace
from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.util.types import Attributes

from agentserve.host.callbacks import SpanEnded
from agentserve.host.calls import ParentSpan
from agentserve.host.parent.spans import CallTrace
from agentserve.masking.maskers import mask
from agentserve.telemetry.pipeline import Pipeline, caller_context, trace_number
from agentserve.telemetry.spans import span_id


def trace_of_call(
    pipeline: Pipeline, first: Pipeline, top_turn_id: str, traceparent: str, call_id: str
) -> CallTrace:
    """`first` sends the trace's topmost span, and so decides whether the trace is sampled."""
    caller = caller_context(traceparent)
    sampled = first.samples(caller, top_turn_id)
    parent = ParentSpan(trace_number(caller, top_turn_id), span_id(call_id), sampled)
    return CallTrace(parent, partial(_send, pipeline))


def _send(pipeline: Pipeline, span: SpanEnded) -> None:
    """An author's span may quote a secret without meaning to, as in an exception's message."""
    if not pipeline.processor:
        return
    description = mask(span.description) if span.status == "ERROR" else None
    pipeline.processor.on_end(
        ReadableSpan(
            mask(span.name),
            _context(span.trace_id, span.span_id),
            _context(span.trace_id, span.parent_id) if span.parent_id else None,
            pipeline.tracers.resource,
            _masked(span.attributes),
            [Event(mask(name), _masked(values), at) for name, at, values in span.events],
            [trace.Link(_context(*link[:2]), _masked(link[2])) for link in span.links],
            trace.SpanKind[span.kind],
            status=trace.Status(trace.StatusCode[span.status], description),
            start_time=span.start,
            end_time=span.end,
            instrumentation_scope=InstrumentationScope(*mask(span.scope)),
        )
    )


def _context(trace_id: int, id: int) -> trace.SpanContext:
    return trace.SpanContext(trace_id, id, False, trace.TraceFlags(trace.TraceFlags.SAMPLED))


def _masked(attributes: Attributes) -> Attributes:
    # The SDK's own check drops a value that could not be encoded.
    return BoundedAttributes(attributes=mask(attributes))
