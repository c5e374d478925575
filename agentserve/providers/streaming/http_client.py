"""The connections to models' servers, with the environment's proxies and certificates."""

import base64
import ssl
import urllib.request
from functools import cached_property, lru_cache

import aiohttp
import httpx
import yarl

CONNECT_SECONDS = 15
SILENCE_SECONDS = 600
# A proxy named in the environment cannot reach this machine's loopback.
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
DIRECT = {"all://127.0.0.1": None, "all://localhost": None, "all://[::1]": None}
# aiohttp stops reading at twice this much, which is more than a model writes between two ticks.
_BUFFER_BYTES = 2**18


class HttpClient:
    """Sends through aiohttp itself: only its own reader lets a socket rest between two ticks."""

    def __init__(self) -> None:
        self._proxies = urllib.request.getproxies()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30),
            cookie_jar=aiohttp.DummyCookieJar(),  # Cookies would pass from one agent to another.
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
            skip_auto_headers=["accept-encoding"],  # A compressor holds words back.
            read_bufsize=_BUFFER_BYTES,
        )

    async def post(
        self, url: httpx.URL, headers: dict[str, str], content: bytes
    ) -> aiohttp.ClientResponse:
        """Return as soon as the headers have come. The caller limits the wait for them."""
        try:
            return await self._post(url, headers, content)
        except (aiohttp.ClientConnectorError, aiohttp.ServerTimeoutError):
            raise
        except aiohttp.ClientConnectionError:
            pass  # It was made and then dropped, as happens to one that was kept alive too long.
        return await self._post(url, headers, content)

    async def aclose(self) -> None:
        await self._session.close()

    async def _post(
        self, url: httpx.URL, headers: dict[str, str], content: bytes
    ) -> aiohttp.ClientResponse:
        target, login = _without_login(url)
        proxy = self._proxy_for(target)
        is_secure = target.scheme == "https" or (proxy or "").startswith("https:")
        return await self._session.post(
            target,
            headers=headers | login,
            data=content,
            allow_redirects=False,
            proxy=proxy,
            ssl=self._certificates if is_secure else True,
        )

    @cached_property
    def _certificates(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()

    def _proxy_for(self, url: yarl.URL) -> str | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or url.host in _LOOPBACK:
            return None
        if urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


@lru_cache(maxsize=256)
def _without_login(url: httpx.URL) -> tuple[yarl.URL, dict[str, str]]:
    """A user and a password in a URL are sent as a header, in place of any key."""
    target = yarl.URL(str(url.copy_with(userinfo=b"")), encoded=True)
    if not (url.username or url.password):
        return target, {}
    login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    return target, {"authorization": f"Basic {login}"}
