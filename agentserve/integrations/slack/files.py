"""Fetches a file that somebody shared in Slack, and hands Slack the bytes of one to share."""

from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from agentserve.integrations.slack.api import Api, SlackError

_TRANSFER_SECONDS = 25
_MOST_REDIRECTS = 3


class Download(NamedTuple):
    data: bytes
    name: str | None
    media_type: str | None


async def download(api: Api, file_id: str, most_bytes: int) -> Download:
    """Raise `SlackError`, whose code is `too_large` or `external` if the file is at fault."""
    from aiohttp import ClientError

    # An event may name a file of another workspace only by its id, so Slack is always asked.
    about = (await api.call("files.info", file=file_id))["file"]
    if (about.get("size") or 0) > most_bytes:
        raise SlackError("download", "too_large")
    if about.get("is_external"):
        raise SlackError("download", "external")
    try:
        data = await _fetch(api, about, most_bytes)
    except (ClientError, TimeoutError) as error:
        raise SlackError("download", "unreachable", str(error) or "It gave no answer.") from None
    return Download(data, about.get("name"), about.get("mimetype"))


async def upload(api: Api, name: str, data: bytes) -> str:
    """Return the id of an upload, which nobody sees until it is shared. A repeat does no harm."""
    from aiohttp import ClientError

    place = await api.call("files.getUploadURLExternal", filename=name, length=len(data))
    try:
        async with _session() as http, http.post(place["upload_url"], data=data) as response:
            status = response.status
    except (ClientError, TimeoutError) as error:
        raise SlackError("upload", "unreachable", str(error) or "It gave no answer.") from None
    if status != 200:
        raise _refusal("upload", status)
    return str(place["file_id"])


async def _fetch(api: Api, about: dict[str, Any], most_bytes: int) -> bytes:
    url = about.get("url_private_download") or about.get("url_private") or ""
    headers = {"Authorization": f"Bearer {api.client.token}"}
    async with _session() as http:
        for _ in range(_MOST_REDIRECTS + 1):
            if not _is_slacks(url, api.client.base_url):
                raise SlackError("download", "external")
            async with http.get(url, headers=headers, allow_redirects=False) as response:
                if 300 <= response.status < 400:
                    url = urljoin(url, response.headers.get("Location", ""))
                    continue
                if response.status != 200:
                    raise _refusal("download", response.status)
                data = bytearray()
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > most_bytes:
                        raise SlackError("download", "too_large")
                # Slack answers a token that may not read the file with its sign-in page.
                if response.content_type == "text/html" and len(data) != about.get("size"):
                    break
                return bytes(data)
    raise SlackError("download", "access_denied")


def _is_slacks(url: str, api_url: str) -> bool:
    """The token goes with a download, so it must stay within the domain that has it anyway."""
    there, home = urlsplit(url), urlsplit(api_url)
    within = f".{there.netloc}".endswith(f".{home.netloc}")
    return there.scheme == home.scheme and within and "\\" not in there.netloc


def _session() -> Any:
    from aiohttp import ClientSession, ClientTimeout

    return ClientSession(timeout=ClientTimeout(_TRANSFER_SECONDS), trust_env=True)


def _refusal(what: str, status: int) -> SlackError:
    code = "unreachable" if status >= 500 or status == 429 else "refused"
    return SlackError(what, code, f"It answered HTTP {status}.")
