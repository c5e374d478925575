"""Makes the objects that an author's function is handed from what the server sent."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from agentserve.host import callbacks, calls
from agentserve.host.child import backends
from agentserve.host.child.registry import Registry
from agentserve.host.child.server_link import ServerLink, current_call
from agentserve.masking import maskers
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.channels.requests import Fields, Headers, Request
from agentserve.sdk.context import Context
from agentserve.sdk.context_parts.secrets import Secrets
from agentserve.sdk.events import parse_event
from agentserve.sdk.experiments import Sample
from agentserve.sdk.schedules import ScheduleContext
from agentserve.text.json_size import check_value_count

if TYPE_CHECKING:
    import httpx

    from agentserve.harness.sandbox.egress import ToolClients


class Arguments:
    def __init__(self, server: ServerLink, registry: Registry) -> None:
        self._server, self._registry = server, registry
        # Shared by all contexts, so that one which lasts sees a changed secret too.
        self._secret_values: dict[str, str] = {}

    def value(self, given: calls.Argument) -> Any:
        match given:
            case calls.ContextArgument():
                return self.context(given)
            case calls.RequestArgument():
                return self._request(given)
            case calls.EventArgument():
                return parse_event(given.record)
            case calls.GitHubEventArgument():
                from agentserve.integrations.github import payloads

                return payloads.parse(given.name, given.payload)
            case calls.SampleArgument():
                sample, events = Sample(**given.fields), tuple(map(self.value, given.events))
                return replace(sample, tool_calls=tuple(sample.tool_calls), events=events)
            case calls.NewSessionArgument():
                return given.session
            case calls.ToolInputArgument():
                raise TypeError("Only the handlers have the arguments of a checked call.")
        return given.value

    def context(self, given: calls.ContextArgument) -> Context:
        ask = partial(self._server.ask, within=current_call.get())
        shared: dict[str, Any] = {
            "call_id": given.call_id,
            "session": given.session,
            "state": given.state,
            "workspace": given.workspace,
            "secrets": self.secrets(given.secrets),
            "http": partial(self._http, given.egress_domains),
            "on_progress": lambda text: ask(callbacks.Progress(text)),
            "log": logging.getLogger(given.log),
            "loop": self._server.loop,
            "mcp": backends.HostMcp(ask),
            "parts": partial(_part, ask, given),
        }
        ctx = self._channel(given.channel, ask, shared) if given.channel else Context(**shared)
        ctx.kv, ctx.approval = backends.HostKeyValues(ask), given.approval
        if given.channel and given.channel.github_event:
            from agentserve.sdk.github.context import GitHubContext

            plain, event = ctx, self.value(given.channel.github_event)
            assert isinstance(plain, ChannelContext)
            return GitHubContext(plain, event, lambda text, options: plain.send(text, **options))
        return ctx

    def _channel(
        self, given: calls.ChannelPart, ask: backends.Ask, shared: dict[str, Any]
    ) -> Context:
        return (ScheduleContext if given.is_schedule else ChannelContext)(
            host=backends.HostChannel(ask, given.notes, self._registry.deferred_name),
            request=self._request(given.request) if given.request else None,
            delivery=given.delivery,
            principal=given.principal,
            channel_id=given.channel_id,
            **shared,
        )

    def _request(self, given: calls.RequestArgument) -> Request:
        return _ReceivedRequest(
            method=given.method,
            path=given.path,
            headers=Headers(given.headers),
            query=Fields(given.query),
            query_string=given.query_string,
            params=given.params,
            body=given.body,
            raw_body=given.raw_body,
            loopback=given.loopback,
            secrets=self.secrets(given.secrets),
            max_json_values=given.max_json_values,
        )

    def secrets(self, given: calls.SecretValues) -> Secrets:
        for name, value in given.items():
            if self._secret_values.get(name) != (value := value or ""):
                self._secret_values[name] = value
                maskers.register(name, value)
        return Secrets(given, self._secret_values)

    def _http(self, domains: list[str] | None) -> "httpx.AsyncClient":
        return self._clients.get(domains)

    @cached_property
    def _clients(self) -> "ToolClients":
        from agentserve.harness.sandbox.egress import ToolClients

        return ToolClients()


def _part(ask: backends.Ask, given: calls.ContextArgument, name: str, ctx: Context) -> object:
    if name != "github":
        return backends.PARTS[name](ask)
    from agentserve.host.child.github import HostGitHub

    return HostGitHub(ask, ctx, given.github)


@dataclass(frozen=True)
class _ReceivedRequest(Request):
    """An author's own call of `json()` has the same limit as a typed body."""

    max_json_values: int = 0

    def json(self) -> Any:
        check_value_count(self.body, self.max_json_values)
        return super().json()
