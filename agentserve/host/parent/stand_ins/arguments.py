"""Turns the objects that an author's function is handed into what is sent to its host."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from agentserve.config import get_config
from agentserve.host import calls
from agentserve.host.parent.spans import call_trace
from agentserve.integrations.github.payloads import GitHubEvent
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.channels.requests import Fields, Request
from agentserve.sdk.context import Context
from agentserve.sdk.context_parts.secrets import Secrets
from agentserve.sdk.events import Event
from agentserve.sdk.experiments import NewSession, Sample
from agentserve.sdk.github.context import GitHubContext
from agentserve.sdk.schedules import ScheduleContext


def argument(value: Any) -> calls.Argument:
    match value:
        case Context():
            return context(value)
        case Request():
            return _request(value)
        case Event():
            return _event(value)
        case GitHubEvent():
            return _github_event(value)
        case Sample():
            given = {each.name: getattr(value, each.name) for each in fields(value)}
            return calls.SampleArgument(given, [*map(_event, given.pop("events"))])
        case NewSession():
            return calls.NewSessionArgument(value)
        case calls.ToolInputArgument():
            return value
    return calls.JsonArgument(value)


def context(ctx: Context) -> calls.ContextArgument:
    return calls.ContextArgument(
        ctx.call_id,
        ctx.session,
        dict(ctx.state),
        ctx._workspace,
        _secrets(ctx.secrets),
        ctx.egress_domains,
        ctx.log.name,
        _channel(ctx) if isinstance(ctx, ChannelContext) else None,
        ctx._part("github_scope"),
        trace.parent if (trace := call_trace.get()) else None,
        ctx.approval,
    )


def _channel(ctx: ChannelContext) -> calls.ChannelPart:
    return calls.ChannelPart(
        ctx.delivery,
        ctx.principal,
        ctx.channel_id,
        dict(ctx.notes),
        _request(ctx.request) if ctx.request else None,
        isinstance(ctx, ScheduleContext),
        _github_event(ctx._event) if isinstance(ctx, GitHubContext) else None,
    )


def _request(request: Request) -> calls.RequestArgument:
    return calls.RequestArgument(
        request.method,
        request.path,
        _unread(request.headers),
        _unread(request.query),
        request.query_string,
        dict(request.params),
        request.body,
        b"" if request.raw_body == request.body else request.raw_body,
        request.loopback,
        _secrets(request.secrets),
        get_config().max_json_values,
    )


def _unread(given: Mapping[str, str]) -> dict[str, str]:
    return given.copy() if isinstance(given, Fields) else dict(given)


def _secrets(secrets: Mapping[str, str]) -> calls.SecretValues:
    declared = secrets.declared if isinstance(secrets, Secrets) else secrets
    return {name: secrets.get(name) for name in declared}


def _event(event: Event) -> calls.EventArgument:
    record = {name: getattr(event, name) for name in ("index", "type", "at")}
    record |= {"sessionId": event.session_id, "turnId": event.turn_id}
    return calls.EventArgument(record | {"data": event.data.model_dump(mode="json")})


def _github_event(event: GitHubEvent) -> calls.GitHubEventArgument:
    return calls.GitHubEventArgument(event.event, event.model_dump(mode="json", exclude_unset=True))
