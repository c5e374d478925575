"""Blocking requests to one server, repeated while it restarts where a repeat does no harm."""

import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from agentserve.client import wire
from agentserve.client.wire import ApiError, Headers, json_of, refusal_of

if TYPE_CHECKING:
    import httpx


def http_client(url: str, token: str | None) -> "httpx.Client":
    import httpx

    return httpx.Client(**wire.client_options(url, token))


class Connection:
    """`relocate` is asked where the server is now when it is lost.

    Connections may share an `http` from `http_client`, which then holds the token.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        relocate: Callable[[], str] | None = None,
        *,
        http: "httpx.Client | None" = None,
        retry_seconds: float = wire.RETRY_SECONDS,
    ) -> None:
        self.url = url.rstrip("/")
        self._relocate = relocate
        self._http = http or http_client(url, token)
        self._retry_seconds = retry_seconds

    def close(self) -> None:
        self._http.close()

    def request(
        self, method: str, path: str, body: Any = None, headers: Headers | None = None, **query: Any
    ) -> Any:
        return json_of(self.send(method, path, **wire.request_options(body, headers, query)))

    def upload(self, path: str, archive: bytes) -> Any:
        headers = {"Content-Type": "application/gzip"}
        return json_of(self.send("POST", path, content=archive, headers=headers))

    def download(self, path: str) -> bytes:
        return self.send("GET", path).content

    def send(self, method: str, path: str, **request: Any) -> "httpx.Response":
        import httpx

        send = partial(self._http.request, method, **request)
        try:
            try:
                response = send(url=self.url + path)
            except httpx.ConnectError:
                if not self._relocate:
                    raise
                # Nothing was sent, so even a write may go to the server's successor.
                self.url = self._relocate()
                response = send(url=self.url + path)
        except httpx.RequestError as error:
            raise wire.unreachable(self.url, error) from None
        if not response.is_success:
            raise refusal_of(response)
        return response

    def get(self, path: str, **query: Any) -> Any:
        return self.persist(lambda: self.request("GET", path, **query))

    def post_once(self, path: str, body: Any = None) -> Any:
        """POST to a route where a repeat does no harm, repeating until it is answered."""
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        return self.persist(lambda: self.request("POST", path, body, headers))

    def deliver(self, path: str, content: bytes, headers: Headers) -> Any:
        """POST a webhook's exact bytes, repeating until it is answered. Its id makes that safe."""
        send = partial(self.send, "POST", path, content=content, headers=headers)
        return self.persist(lambda: json_of(send()))

    def lines(
        self, path: str, headers: Headers | None = None, body: Any = None, **query: Any
    ) -> Iterator[Any]:
        import httpx

        request, lines = wire.stream_options(body, headers, query), wire.JsonLines()
        try:
            with self._http.stream(url=self.url + path, **request) as response:
                if not response.is_success:
                    response.read()
                    raise refusal_of(response)
                for chunk in response.iter_bytes():
                    yield from lines.read(chunk)
        except httpx.RequestError as error:
            raise wire.unreachable(self.url, error) from None

    def persist(self, attempt: Callable[[], Any]) -> Any:
        deadline = time.monotonic() + self._retry_seconds
        while True:
            try:
                return attempt()
            except ApiError as error:
                if not error.passing or time.monotonic() > deadline:
                    raise
            time.sleep(wire.PAUSE_SECONDS)
            if self._relocate:
                self.url = self._relocate()
