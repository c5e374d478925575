"""Tells a host's process the trace of the call that the present task makes."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from agentserve.host.callbacks import SpanEnded
from agentserve.host.calls import ParentSpan


@dataclass(frozen=True)
class CallTrace:
    """The call's own span, and what sends the spans that the tool starts under it."""

    parent: ParentSpan
    send: Callable[[SpanEnded], None]


call_trace: ContextVar[CallTrace | None] = ContextVar("call_trace", default=None)
