"""Sends a request to an address that has been checked, and follows the redirects that are safe."""

import asyncio
import socket
import ssl
import zlib
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import cache
from urllib.parse import quote, unquote_plus, urlencode

import httpx

from agentserve.harness.apis.addresses import AddressRules
from agentserve.sdk.tools.decorator import ToolError

MAX_REDIRECTS = 5
_CONNECT_SECONDS = 10
_OWN_HEADERS = {"User-Agent": "agentserve", "Accept-Encoding": "gzip"}


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    content: bytes = b""
    query: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Credentials for the URL's query, which take the place of anything else of their names."""


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx.Headers
    content: bytes | None
    """None if it is over the limit."""
    url: httpx.URL


class NotSent(ToolError):
    """The API has not acted on the request."""


class CutOff(ToolError):
    """The request may have arrived, and no whole answer came."""


def same_origin(one: str | httpx.URL, other: str | httpx.URL) -> bool:
    first, second = httpx.URL(one), httpx.URL(other)
    return (first.scheme, first.netloc) == (second.scheme, second.netloc)


async def send(request: Request, rules: AddressRules, seconds: float, max_bytes: int) -> Answer:
    """A request other than GET or HEAD is only sent on to its own origin, and when asked to be."""
    deadline = asyncio.get_running_loop().time() + seconds
    credentials = request.query
    for _ in range(MAX_REDIRECTS + 1):
        try:
            answer = await _exchange(request, rules, deadline, max_bytes)
            if answer.status not in (301, 302, 303, 307, 308) or "location" not in answer.headers:
                return answer
        except (httpx.InvalidURL, UnicodeError) as error:
            raise NotSent(f"The address cannot be used: {error}.") from None
        try:
            target = answer.url.join(answer.headers["location"])
        except (httpx.InvalidURL, ValueError):
            return answer
        stays = same_origin(target, answer.url)
        is_read = request.method in ("GET", "HEAD")
        if not (is_read or (stays and answer.status in (307, 308))):
            return answer
        request = replace(request, url=str(_without(target, credentials)))
        if not stays:
            accept = {"Accept": request.headers.get("Accept", "*/*")}
            request = Request(request.method, request.url, accept)
    raise NotSent(f"The API redirected more than {MAX_REDIRECTS} times.")


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _without(url: httpx.URL, names: Mapping[str, str]) -> httpx.URL:
    """The rest of the query is left as it is written, since it may be signed."""
    unwanted = {name.lower() for name in names}
    pairs = url.query.decode().split("&")
    kept = [p for p in pairs if unquote_plus(p.partition("=")[0]).lower() not in unwanted]
    return url.copy_with(query="&".join(kept).encode() or None, fragment=None, userinfo=b"")


async def _exchange(request: Request, rules: AddressRules, deadline: float, most: int) -> Answer:
    url = _without(httpx.URL(request.url), request.query)
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) >= 2**16:
        raise NotSent("The address must start with http:// or https:// and name a host.")
    host, headers = url.raw_host.decode(), _headers(request, url)
    added = urlencode(request.query, quote_via=quote).encode()
    query = b"&".join(filter(None, [url.query, added])) or None
    began = False

    async def trace(event: str, info: object) -> None:
        nonlocal began
        began |= event.endswith("send_request_headers.started")

    extensions = {"sni_hostname": host, "trace": trace, "timeout": {"connect": _CONNECT_SECONDS}}
    fault = ""
    try:
        # A transport and not a client, so that nothing keeps cookies or logs a URL with its key.
        async with asyncio.timeout_at(deadline):
            verify = await asyncio.to_thread(_certificates)
            for address in await _addresses(url, rules):
                # The checked address itself is dialled, so a second lookup cannot give another.
                sent = httpx.Request(
                    request.method,
                    url.copy_with(host=address, query=query),
                    headers=headers,
                    content=request.content,
                    extensions=extensions,
                )
                try:
                    async with httpx.AsyncHTTPTransport(verify=verify) as transport:
                        async with aclosing(await transport.handle_async_request(sent)) as response:
                            content = await _read(response, most)
                        return Answer(response.status_code, response.headers, content, url)
                except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                    fault = str(error) or "it did not answer"
    except TimeoutError:
        fault = "it took too long"
    except (httpx.HTTPError, OSError, zlib.error) as error:
        fault = str(error).rstrip(".") or "the connection was closed"
    if began:
        raise CutOff(f"No whole answer came from {url.netloc.decode()}: {fault}.")
    raise NotSent(f"Cannot connect to {url.netloc.decode()}: {fault}. Nothing was sent.")


def _headers(request: Request, url: httpx.URL) -> httpx.Headers:
    headers = httpx.Headers(_OWN_HEADERS | {"Host": url.netloc.decode()}, encoding="utf-8")
    for name, value in request.headers.items():
        if not value.isprintable():
            raise NotSent(f"The header {name} must be one line of text. Nothing was sent.")
        headers[name] = value.strip()
    return headers


async def _addresses(url: httpx.URL, rules: AddressRules) -> list[str]:
    host, port = url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)
    if why := rules.host_refusal(host, port):
        raise NotSent(why)
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
    for address in addresses:
        if why := rules.address_refusal(host, port, address):
            raise NotSent(why)
    return addresses


async def _read(response: httpx.Response, most: int) -> bytes | None:
    """httpx would unpack each piece whole, however large that makes it."""
    is_packed = response.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
    unpacker, content = zlib.decompressobj(zlib.MAX_WBITS | 32), bytearray()
    async for piece in response.aiter_raw():
        content += unpacker.decompress(piece, most + 1) if is_packed else piece
        if len(content) > most:
            return None
    return bytes(content)
