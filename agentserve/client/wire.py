"""What the blocking and the asynchronous connection share: requests, answers and errors."""

import ipaddress
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from agentserve.sdk.files import File
from agentserve.text.sanitize import clean

# Every command imports this file, and httpx would slow the start of those that call no server.
if TYPE_CHECKING:
    import httpx

RETRY_SECONDS = 60.0
PAUSE_SECONDS = 0.25
# An open stream carries heartbeats, so one that is silent for this long is dead.
SILENT_SECONDS = 60

Headers = Mapping[str, str]


class ApiError(Exception):
    """A failed request. `code` is the protocol's, `unreachable`, `bad_url` or `bad_response`."""

    def __init__(self, code: str, message: str, status: int = 0, details: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status
        self.details = details

    @property
    def passing(self) -> bool:
        """Whether a server that is restarting would explain this."""
        if self.code in ("agent_invalid", "agent_stopped"):
            return False
        return self.code == "unreachable" or self.status in (502, 503, 504)


def client_options(url: str, token: str | None) -> dict[str, Any]:
    import httpx

    return {
        "headers": {b"Authorization": f"Bearer {token}".strip().encode()} if token else {},
        # A tool may run for as long as its author allows, so only reaching the server is timed.
        "timeout": httpx.Timeout(None, connect=10),
        # Each attempt of an eval run holds a stream open.
        "limits": httpx.Limits(max_connections=None),
        # A proxy cannot reach this machine's loopback, and must not see its token.
        "trust_env": not is_loopback(httpx.URL(url).host),
    }


def request_options(body: Any, headers: Headers | None, query: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "content": None if body is None else json.dumps(body, default=_file_as_json),
        "params": {name: clean(value) for name, value in query.items() if value is not None},
        "headers": {"Content-Type": "application/json", **(headers or {})},
    }


def stream_options(body: Any, headers: Headers | None, query: Mapping[str, Any]) -> dict[str, Any]:
    """A stream is a GET, unless it answers a `body`."""
    import httpx

    timeout = httpx.Timeout(SILENT_SECONDS, connect=10)
    if body is None:
        return {"method": "GET", "params": query, "headers": headers, "timeout": timeout}
    return {"method": "POST", "timeout": timeout, **request_options(body, headers, query)}


class JsonLines:
    """Reads NDJSON in pieces. httpx's `iter_lines()` would also break a record at U+2028."""

    def __init__(self) -> None:
        self._rest = b""

    def read(self, chunk: bytes) -> list[Any]:
        *whole, self._rest = (self._rest + chunk).split(b"\n")
        return [json.loads(line) for line in whole if line.strip()]


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _file_as_json(value: Any) -> Any:
    if not isinstance(value, File):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return value.as_json()


def json_of(response: "httpx.Response") -> Any:
    try:
        return response.json()
    except ValueError:
        raise _foreign(response) from None


def unreachable(url: str, error: "httpx.RequestError") -> ApiError:
    import httpx

    cause = str(error) or type(error).__name__
    code = "bad_url" if isinstance(error, httpx.UnsupportedProtocol) else "unreachable"
    return ApiError(code, f"Cannot reach {url}: {cause}")


def refusal_of(response: "httpx.Response") -> ApiError:
    try:
        error = response.json()["error"]
        return ApiError(error["code"], error["message"], response.status_code, error.get("details"))
    except (ValueError, KeyError, TypeError):
        return _foreign(response)


def _foreign(response: "httpx.Response") -> ApiError:
    where = f" to {response.headers['Location']}" if response.has_redirect_location else ""
    message = (
        f"{response.url} answered {response.status_code} {response.reason_phrase}{where}, "
        "not as an agentserve server does. Check the URL."
    )
    return ApiError("bad_response", message, response.status_code)
