"""OpenTelemetry's SDK in a host. It is imported when a tool starts its first span."""

import logging
import os
from functools import cache
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import DEFAULT_ON
from pydantic import TypeAdapter

from agentserve.host.callbacks import SpanEnded
from agentserve.host.child.server_link import ServerLink
from agentserve.text.sanitize import clean

logger = logging.getLogger("agentserve.telemetry")


@cache
def provider_for(server: ServerLink) -> TracerProvider:
    """The server has sampled the trace, and it adds the resource."""
    provider = TracerProvider(DEFAULT_ON, Resource.get_empty(), shutdown_on_exit=False)
    provider.add_span_processor(_Sender(server))
    return provider


class _Sender(SpanProcessor):
    def __init__(self, server: ServerLink) -> None:
        self._server, self._pid, self._shape = server, os.getpid(), TypeAdapter(SpanEnded)

    def on_end(self, span: ReadableSpan) -> None:
        if os.getpid() != self._pid:  # A fork must not write to the socket.
            return
        try:
            # Checked here, since the server stops a host that sends what it cannot read.
            self._server.notify(self._shape.validate_python(clean(_fields(span))))
        except (ValueError, TypeError) as error:
            logger.warning("The span %s cannot be sent: %s", span.name, error)


def _fields(span: ReadableSpan) -> dict[str, Any]:
    scope = span.instrumentation_scope
    assert span.context and scope
    return {
        "name": str(span.name),
        "trace_id": span.context.trace_id,
        "span_id": span.context.span_id,
        "parent_id": span.parent and span.parent.span_id,
        "kind": span.kind.name,
        "start": span.start_time,
        "end": span.end_time,
        "status": span.status.status_code.name,
        "description": span.status.description,
        "attributes": dict(span.attributes or {}),
        "events": [(str(e.name), e.timestamp, dict(e.attributes or {})) for e in span.events],
        "links": [
            (link.context.trace_id, link.context.span_id, dict(link.attributes or {}))
            for link in span.links
        ],
        "scope": (scope.name, scope.version, scope.schema_url),
    }
