"""Makes the spans that a tool starts through OpenTelemetry's API part of its turn's trace.

They go to the server, which masks and exports them, so a host needs no network for it.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from opentelemetry import context, trace

from agentserve.host.calls import ParentSpan
from agentserve.host.child.server_link import ServerLink

_in_traced_call: ContextVar[bool] = ContextVar("in_traced_call", default=False)


def enter(server: ServerLink, parent: ParentSpan) -> None:
    """Make the call's span the present task's current one, though it is written after the turn."""
    # A provider that an author or an instrumenting launcher has set stays, and gets the parent.
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(_InTracedCalls(server))
    flags = trace.TraceFlags(parent.sampled)
    call = trace.SpanContext(parent.trace_id, parent.span_id, False, flags)
    context.attach(trace.set_span_in_context(trace.NonRecordingSpan(call)))
    _in_traced_call.set(True)


class _InTracedCalls(trace.TracerProvider):
    def __init__(self, server: ServerLink) -> None:
        self._server = server

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _Tracer(cache(partial(self._recording_tracer, *args, **kwargs)))

    def _recording_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        try:
            from agentserve.host.child.tracing.span_sender import provider_for
        except ImportError:  # The agent's own interpreter has only the API.
            return trace.NoOpTracer()
        return provider_for(self._server).get_tracer(*args, **kwargs)


class _Tracer(trace.ProxyTracer):
    """The API's own proxy, which also works as a decorator, but choosing anew for each span."""

    def __init__(self, recording: Callable[[], trace.Tracer]) -> None:
        self._recording = recording

    @property
    def _tracer(self) -> trace.Tracer:
        return self._recording() if _in_traced_call.get() else trace.NoOpTracer()
