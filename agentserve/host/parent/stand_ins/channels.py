"""Makes a channel from its entry in the manifest, with stand-ins for the author's functions."""

from typing import Any

from agentserve.host import manifest
from agentserve.host.parent.host import Host
from agentserve.host.parent.stand_ins.functions import HostedFunction, HostedRoute
from agentserve.sdk.channels.auth import POLICIES
from agentserve.sdk.channels.channel import Channel, Hook, hook
from agentserve.sdk.channels.routes import Route
from agentserve.sdk.github.channel import GitHubChannel, Listener
from agentserve.sdk.slack.channel import SlackChannel

# A host names only the kind, because the server imports the `driver` of that class.
_BUILT_IN: dict[str, type[Channel]] = {each.kind: each for each in (GitHubChannel, SlackChannel)}


def channel_of(host: Host, entry: manifest.ChannelEntry) -> Channel:
    if entry.kind in _BUILT_IN:
        channel = _BUILT_IN[entry.kind](**entry.settings, timeout=entry.timeout)
    else:
        channel = _custom(host, entry)
    channel.routes += [_route(host, each) for each in entry.routes]
    channel.handlers = [hook_of(host, each) for each in entry.handlers]
    channel.starters = [HostedFunction(host, each, lasting=True) for each in entry.starters]
    channel.stoppers = [HostedFunction(host, each) for each in entry.stoppers]
    if isinstance(channel, GitHubChannel):
        channel.listeners = [
            Listener(HostedFunction(host, it.function), frozenset(it.events), frozenset(it.actions))
            for it in entry.listeners
        ]
    return channel


def hook_of(host: Host, entry: manifest.HookEntry) -> Hook:
    return hook(*entry.types)(HostedFunction(host, entry.function))


def _custom(host: Host, entry: manifest.ChannelEntry) -> Channel:
    def built(given: Any) -> Any:
        if isinstance(given, manifest.AuthEntry):
            fields: dict[str, Any] = given.fields
            return POLICIES[given.kind](**fields)
        return HostedFunction(host, given) if isinstance(given, manifest.Function) else given

    return Channel(
        auth=built(entry.auth),
        delivery_id=built(entry.delivery_id),
        timeout=entry.timeout,
        shared_state=entry.shared_state,
    )


def _route(host: Host, entry: manifest.RouteEntry) -> Route:
    route = Route(entry.method, entry.path, None, entry.description)
    route.function = HostedRoute(host, entry.function)
    route.takes_context, route.body_required = entry.takes_context, entry.body_required
    route.body_schema, route.query_schema = entry.body_schema, entry.query_schema
    route.param_schemas = entry.param_schemas
    return route
