"""A channel is a way into an agent and back out. A hook watches all of its sessions."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from agentserve.sdk.channels.auth import Auth
from agentserve.sdk.channels.requests import Request
from agentserve.sdk.channels.routes import Route
from agentserve.sdk.events import DATA_TYPES
from agentserve.text.error_hints import hint

F = TypeVar("F", bound=Callable[..., Any])

RESERVED_CHANNELS = frozenset({"http", "mcp", "peer", "subagent", "schedule"})
# Each would be a stored delivery for a few words of text, so "*" leaves them out.
DELTAS = frozenset({"message.appended", "reasoning.appended"})
HANDLER_SECONDS = 300


class Health(NamedTuple):
    state: Literal["ok", "idle", "error"]
    text: str


@dataclass(frozen=True)
class Hook:
    """A function of `(ctx, event)`, and the types of event that it is called for."""

    function: Callable[..., Any]
    types: frozenset[str]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def hook(*types: str) -> Callable[[Callable[..., Any]], Hook]:
    """Call a function after each event of these types, or with "*" of all but text deltas."""
    if not types or not all(isinstance(each, str) for each in types):
        raise TypeError('name the types of event, as in ("turn.completed")')
    for name in types:
        if name != "*" and name not in DATA_TYPES:
            raise ValueError(f"there is no event {name!r}; {hint(name, DATA_TYPES)}")
    wanted = frozenset(types) - {"*"} | (DATA_TYPES.keys() - DELTAS if "*" in types else set())
    return lambda function: Hook(taking(function, "ctx", "event"), frozenset(wanted))


def taking(function: F, *names: str) -> F:
    """Return a function once it is known to accept these arguments, in this order."""
    try:
        inspect.signature(function).bind(*names)
    except TypeError:
        name = getattr(function, "__name__", "the function")
        raise TypeError(f"{name} must take ({', '.join(names)})") from None
    return function


class Channel:
    """Routes that wake the agent, and handlers for the events of the sessions that they start.

    `delivery_id` is the header, or a function of the request, that tells a repeat from a new
    delivery. `timeout` is how many seconds one run of a handler may take. `shared_state` names the
    keys of `state` that describe the conversation. Any other key belongs to whoever sent it.
    """

    kind: ClassVar[str] = "custom"
    driver: ClassVar[str] = "channels_app.deliveries.driver.Driver"
    """The server's half of this kind of channel, which needs Django and is imported there."""

    def __init__(
        self,
        *,
        auth: Auth | Callable[[Request], Any] | None = None,
        delivery_id: str | Callable[[Request], Any] = "Idempotency-Key",
        timeout: float = HANDLER_SECONDS,
        shared_state: Collection[str] = (),
    ) -> None:
        if callable(auth):
            taking(auth, "request")
        elif not isinstance(auth, Auth | None):
            raise TypeError("auth takes bearer_auth(...), hmac_auth(...), public() or a function")
        if not isinstance(delivery_id, str):
            taking(delivery_id, "request")
        if not timeout > 0:
            raise ValueError("timeout must be a positive number of seconds")
        if isinstance(shared_state, str):
            raise TypeError(f"shared_state takes a list of keys, such as [{shared_state!r}]")
        self.shared_state = frozenset(shared_state)
        self.auth, self.delivery_id, self.timeout = auth, delivery_id, timeout
        self.routes: list[Route] = []
        self.handlers: list[Hook] = []
        self.starters: list[Callable[..., Any]] = []
        self.stoppers: list[Callable[..., Any]] = []
        self.required_secrets = [auth.secret] if isinstance(auth, Auth) and auth.secret else []
        self.optional_secrets: list[str] = []
        self.driver_events: set[str] = set()
        self.health: Health | None = None

    def route(self, method: str, path: str = "/") -> Callable[[F], F]:
        Route(method.upper(), path, None)  # So that a bare `@channel.post` is refused.

        def register(function: F) -> F:
            self._add(Route(method.upper(), path, function))
            return function

        return register

    def get(self, path: str = "/") -> Callable[[F], F]:
        return self.route("GET", path)

    def post(self, path: str = "/") -> Callable[[F], F]:
        return self.route("POST", path)

    def put(self, path: str = "/") -> Callable[[F], F]:
        return self.route("PUT", path)

    def patch(self, path: str = "/") -> Callable[[F], F]:
        return self.route("PATCH", path)

    def delete(self, path: str = "/") -> Callable[[F], F]:
        return self.route("DELETE", path)

    def head(self, path: str = "/") -> Callable[[F], F]:
        return self.route("HEAD", path)

    def options(self, path: str = "/") -> Callable[[F], F]:
        return self.route("OPTIONS", path)

    def driver_route(self, method: str, path: str, description: str) -> None:
        """Declare a route that a subclass's driver answers."""
        self._add(Route(method, path, None, description))

    def _add(self, route: Route) -> None:
        if any((each.method, each.path) == (route.method, route.path) for each in self.routes):
            raise ValueError(f"the channel already has the route {route.method} {route.path}")
        self.routes.append(route)

    def on(self, *types: str) -> Callable[[F], F]:
        """Call a function of `(ctx, event)` after each such event in this channel's sessions."""
        as_hook = hook(*types)

        def register(function: F) -> F:
            self.handlers.append(as_hook(function))
            return function

        return register

    def on_start(self, function: F) -> F:
        """Call a function of `ctx` on each server that begins to serve this channel."""
        self.starters.append(taking(function, "ctx"))
        return function

    def on_stop(self, function: F) -> F:
        """Call a function of `ctx` on a deploy, a reload, a stop and at shutdown."""
        self.stoppers.append(taking(function, "ctx"))
        return function

    def shares(self, key: str) -> bool:
        """Whether a key of `state` carries over from one sender's turn to another's."""
        return key in self.shared_state

    @property
    def event_types(self) -> frozenset[str]:
        return frozenset(self.driver_events).union(*(each.types for each in self.handlers))

    @property
    def secret_names(self) -> list[str]:
        return [*self.required_secrets, *self.optional_secrets]

    def problems(self) -> list[str]:
        """What `validate` should refuse, once the channel's file has been read."""
        return []

    def describe(self) -> dict[str, Any]:
        policy = self.auth if isinstance(self.auth, Auth) else None
        return {
            "kind": self.kind,
            "auth": policy.kind if policy else "function" if self.auth else "server",
            "authHeader": policy and policy.header,
            "routes": [route.describe() for route in self.routes],
            "events": sorted(self.event_types),
            "secrets": self.secret_names,
            "health": self.health and self.health._asdict(),
        }
