"""Makes the spans that a tool starts through OpenTelemetry's API part of its turn's trace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from opentelemetry import context, trace

from agentserve.telemetry.pipeline import Pipeline, caller_context, trace_number
from agentserve.telemetry.spans import span_id

_tracers: ContextVar[trace.TracerProvider] = ContextVar("tracers")
_NO_TRACERS = trace.NoOpTracerProvider()


@contextmanager
def inside_call(
    pipeline: Pipeline, first: Pipeline, top_turn_id: str, traceparent: str, call_id: str
) -> Iterator[None]:
    """Make the call's span the current one, though it is written only after the turn.

    `first` sends the trace's topmost span, and so decides whether the trace is sampled.
    """
    # A provider that an author or an instrumenting launcher has set stays, and gets the parent.
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(_ByAgent())
    caller = caller_context(traceparent)
    flags = trace.TraceFlags(first.samples(caller, top_turn_id))
    call = trace.SpanContext(trace_number(caller, top_turn_id), span_id(call_id), False, flags)
    chosen = _tracers.set(pipeline.tracers)
    attached = context.attach(trace.set_span_in_context(trace.NonRecordingSpan(call)))
    try:
        yield
    finally:
        context.detach(attached)
        _tracers.reset(chosen)


class _ByAgent(trace.TracerProvider):
    """A process has one provider, and each of its agents may have a collector of its own."""

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _Tracer(lambda: _tracers.get(_NO_TRACERS).get_tracer(*args, **kwargs))


class _Tracer(trace.ProxyTracer):
    """The API's own proxy, which also works as a decorator, but choosing anew for each span."""

    def __init__(self, choose: Callable[[], trace.Tracer]) -> None:
        self._choose = choose

    @property
    def _tracer(self) -> trace.Tracer:
        return self._choose()
