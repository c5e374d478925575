"""`agentserve.Client`: the methods of `AsyncClient`, run on a transport that blocks."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from agentserve.client.async_client import AsyncClient
from agentserve.client.connection import Connection
from agentserve.client.routes import Routes
from agentserve.client.transports import BlockingTransport
from agentserve.client.wire import RETRY_SECONDS

Given = ParamSpec("Given")
Value = TypeVar("Value")


def finish(coroutine: Coroutine[Any, Any, Value]) -> Value:
    """Run a coroutine that never suspends. This works inside another event loop too."""
    try:
        coroutine.send(None)
    except StopIteration as ended:
        return ended.value  # type: ignore[no-any-return]
    raise RuntimeError("A blocking client's coroutine waited for an event loop.")


def each_of(values: AsyncGenerator[Value]) -> Generator[Value]:
    try:
        while True:
            yield finish(values.asend(None))
    except StopAsyncIteration:
        return
    finally:
        finish(values.aclose())


def _blocking(
    method: Callable[Concatenate[AsyncClient, Given], Coroutine[Any, Any, Value]],
) -> Callable[Concatenate["Client", Given], Value]:
    @wraps(method)
    def call(self: "Client", /, *args: Given.args, **kwargs: Given.kwargs) -> Value:
        return finish(method(self._inner, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[AsyncClient, Given], AsyncGenerator[Value]],
) -> Callable[Concatenate["Client", Given], Generator[Value]]:
    @wraps(method)
    def call(self: "Client", /, *args: Given.args, **kwargs: Given.kwargs) -> Generator[Value]:
        return each_of(method(self._inner, *args, **kwargs))

    return call


class Client:
    """Calls the agent at `url`, which ends in its slug. A refusal raises `ApiError`.

    While the server cannot be reached, a request is repeated for `retry_seconds`.
    """

    def __init__(
        self, url: str, token: str | None = None, *, retry_seconds: float = RETRY_SECONDS
    ) -> None:
        connection = Connection(url, token, retry_seconds=retry_seconds)
        self._inner = AsyncClient.over(Routes(BlockingTransport(connection)))

    run = _blocking(AsyncClient.run)
    stream = _iterating(AsyncClient.stream)
    wait = _blocking(AsyncClient.wait)
    approvals = _blocking(AsyncClient.approvals)
    decide = _blocking(AsyncClient.decide)
    answer = _blocking(AsyncClient.answer)
    stop = _blocking(AsyncClient.stop)
    download = _blocking(AsyncClient.download)
    close = _blocking(AsyncClient.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
